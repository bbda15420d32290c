// Written against version 1 of the plugin API. Never edit it: every later Muster must compile and run it as it is.

#include <muster/plugin.hpp>
#include <muster/text.hpp>

namespace {

/// Adds 1 in its first committed round, 2 in its second, and so on.
class Stairs final : public muster::Executor {
 public:
  explicit Stairs(muster::Options& options)
      : samples_(options.get<std::int64_t>("samples", 1, "its weight", muster::at_least(1))) {
    options.optional<std::string>("dataset", "whose budget is charged");
  }

  muster::Payload execute(const std::string& task, muster::Payload data, muster::Context& context,
                          const muster::AbortSignal& abort) override {
    if (abort.triggered() || !muster::matches_any({"tr*"}, task)) throw muster::Error("it only trains");
    muster::Payload state =
        context.load_state("stairs").value_or(muster::Payload{.tensors = {muster::Tensor::of<float>("step", {0})}});
    const float step = ++state.tensors.at(0).mutable_values<float>()[0];
    context.save_state("stairs", state);
    for (float& value : data.tensors.at(0).mutable_values<float>()) value += step;
    context.report_progress(1);
    context.report_metric("step", step, context.task().round);
    return {.kind = muster::PayloadKind::weights,
            .tensors = data.tensors,
            .samples = samples_,
            .metrics = {{"step", step}}};
  }

 private:
  std::int64_t samples_;
};

class Difference final : public muster::Filter {
 public:
  muster::Payload process(muster::Payload result, muster::Context& context) override {
    return muster::to_difference(*context.task_data(), std::move(result));
  }
  bool works_at(muster::FilterPoint point) const override { return point == muster::FilterPoint::result_leaving_site; }
};

class First final : public muster::Aggregator {
 public:
  muster::Payload aggregate(const muster::Payload& model, const std::vector<muster::Result>& results,
                            muster::Context& /*context*/) override {
    return muster::apply_update(model, results.front().payload);
  }
};

class Rounds final : public muster::Controller {
 public:
  explicit Rounds(muster::Options& options)
      : rounds_(options.required<int>("rounds", "how many")),
        aggregator_(options.component<muster::Aggregator>("aggregator", "frozen.first", "the rule")) {}

  int rounds() const override { return rounds_; }
  std::vector<std::string> tasks() const override { return {"train"}; }
  void run_round(muster::Round& round) override {
    const muster::Outcome outcome =
        round.broadcast({.name = "train", .data = round.model(), .accept = muster::model_update()},
                        {.min_responses = 1, .grace = std::chrono::seconds(30)});
    outcome.require_ok();
    round.aggregate(*aggregator_, outcome.results);
    round.record("train", muster::pool_metrics(outcome.results));
  }

 private:
  int rounds_;
  std::shared_ptr<muster::Aggregator> aggregator_;
};

class Greeter final : public muster::Handler {
 public:
  void on_event(muster::Event event, muster::Context& context) override {
    if (event == muster::Event::start_run) context.log(muster::LogLevel::info, "hello from " + context.job().name);
  }
};

class Tens final : public muster::Model {
 public:
  std::vector<muster::Tensor> initial_weights(muster::Context& /*context*/) override {
    return {muster::Tensor::of<float>("w", {10, 10})};
  }
};

}  // namespace

MUSTER_PLUGIN(registry) {
  registry.add<Stairs>("frozen.stairs", "Adds more in each round.");
  registry.add<Difference>("frozen.difference");
  registry.add<First>("frozen.first");
  registry.add<Rounds>("frozen.rounds");
  registry.add<Greeter>("frozen.greeter");
  registry.add<Tens>("frozen.tens");
}
