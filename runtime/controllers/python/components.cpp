// A controller, an aggregator and a model that are Python scripts.

#include <fmt/format.h>

#include "../controllers.hpp"
#include "../evaluation.hpp"
#include "../statistics.hpp"
#include "scripted_round.hpp"

namespace muster::python {
namespace {

std::filesystem::path read_script(Options& options, const char* help) {
  return options.required<std::filesystem::path>("script", help);
}

/// Lets a model that is made already pass between the round's two events of aggregation.
class ReadyModel final : public Aggregator {
 public:
  explicit ReadyModel(Payload model) : model_(std::move(model)) {}
  Payload aggregate(const Payload& /*model*/, const std::vector<Result>& /*results*/, Context& /*context*/) override {
    return model_;
  }

 private:
  Payload model_;
};

class ScriptController final : public Controller, public ScoresModels {
 public:
  explicit ScriptController(Options& options)
      : script_(options, read_script(options, "a .py file with a function run_round(round)"), "run_round"),
        rounds_(options.required<int>("rounds", "how many times that function is called", at_least(1))),
        aggregator_(options.component<Aggregator>("aggregator", "average", "what the results' aggregate() does")),
        evaluation_(options),
        secure_(SecureAggregation::read(options)),
        rules_(options, secure_),
        policy_(RoundPolicy::read(options)) {
    if (aggregator_->is_personal())
      options.reject("aggregator", "a script keeps personal models in its own state, so it takes no such aggregator");
    if (secure_ && !aggregator_->needs_only_mean())
      options.reject("secure_aggregation",
                     "secure aggregation gives the server only the mean of the results, and the aggregator needs each "
                     "one");
  }

  bool runs_job_code() const override { return true; }
  bool needs_model() const override { return false; }
  const Scoring& scoring() const override { return evaluation_.scoring(); }
  int rounds() const override { return rounds_; }
  RoundPolicy policy() const override { return policy_; }
  std::vector<std::string> tasks() const override { return evaluation_.with_task({}); }
  bool has_other_tasks() const override { return true; }
  TaskTraits task_traits(const std::string& task) const override {
    return task == "train" || task == "evaluate" ? evaluation_.traits_of(task) : TaskTraits();
  }

  void check(const JobInfo& job) const override {
    if (secure_) secure_->check(rules_.cohort_of(job.min_sites));
  }

  void run_round(Round& round) override {
    controllers::pool_statistics(
        round, [&](Task task) { return rules_.ask_all(round, std::move(task)); }, aggregator_.get());
    ScriptedRound scripted(round, script_.results(), rules_, *aggregator_, secure_.has_value());
    auto next = script_.call({{"kind", "controller"}, {"sites", round.sites()}}, round.model(), round.context(),
                             std::bind_front(&ScriptedRound::serve, &scripted));
    if (next) take(round, std::move(*next), scripted.updates());
    if (scripted.finishes_early()) round.finish_early();
    const auto ask = [&](Task task, const RoundRules::Choice& choose, RoundRules::Changes changes) {
      return rules_.with(std::move(changes)).ask_all(round, std::move(task), choose);
    };
    evaluation_.run(round, ask, aggregator_.get(), scripted.finishes_early());
  }

 private:
  void take(Round& round, std::vector<Tensor> tensors, const std::vector<Result>& updates) const {
    Payload next = step_in_f32(round.model(), round.context(), "running values", [&](const Payload& wide) {
      return with_values(wide, std::move(tensors), script_.name());
    });
    if (updates.empty()) {
      round.model() = std::move(next);
      return;
    }
    ReadyModel ready(std::move(next));
    round.aggregate(ready, updates);
  }

  ServerScript script_;
  int rounds_;
  std::shared_ptr<Aggregator> aggregator_;
  controllers::Evaluation evaluation_;
  std::optional<SecureAggregation> secure_;
  RoundRules rules_;
  RoundPolicy policy_;
};

class ScriptAggregator final : public Aggregator {
 public:
  explicit ScriptAggregator(Options& options)
      : script_(options, read_script(options, "a .py file with a function aggregate(model, results)"), "aggregate") {}

  bool runs_job_code() const override { return true; }
  bool takes_wide_model() const override { return true; }

  Payload aggregate(const Payload& model, const std::vector<Result>& results, Context& context) override {
    Json told = Json::array();
    for (const Result& result : results) told.push_back(script_.results().add(result, model));
    auto next = script_.call({{"kind", "aggregator"}, {"results", told}}, model, context);
    return with_values(model, std::move(next).value_or(model.tensors), script_.name());
  }

 private:
  ServerScript script_;
};

class ScriptModel final : public Model {
 public:
  explicit ScriptModel(Options& options)
      : ScriptModel(options, read_script(options, "a .py file and its function, as in scripts/model.py:build")) {}

  bool runs_job_code() const override { return true; }

  std::vector<Tensor> initial_weights(Context& context) override {
    while (true) {
      try {
        auto made = script_.call({{"kind", "model"}}, {}, context);
        script_.stop(context);
        return with_values({}, std::move(made).value_or(std::vector<Tensor>()), script_.name()).tensors;
      } catch (const RoundInterrupted& killed) {
        context.log(LogLevel::warning, killed.what());
      }
    }
  }

 private:
  ScriptModel(Options& options, const std::filesystem::path& given)
      : script_(options, given.parent_path() / parts_of(given).first, parts_of(given).second) {}

  /// The file's name, and the function's.
  static std::pair<std::string, std::string> parts_of(const std::filesystem::path& given) {
    const std::string name = given.filename();
    const std::size_t colon = name.rfind(':');
    return {name.substr(0, colon), colon == std::string::npos ? "build" : name.substr(colon + 1)};
  }

  ServerScript script_;
};

}  // namespace
}  // namespace muster::python

void muster::controllers::add_scripts(Registry& registry) {
  registry.add<python::ScriptController>(
      "python", "A Python function leads each round.",
      {.helpers = statistics_helper,
       .usual_tasks = {{"train", ReleaseKind::update}, {"evaluate", ReleaseKind::evaluation}}});
  registry.add<python::ScriptAggregator>("python", "A Python function turns the results into the next model.");
  registry.add<python::ScriptModel>(
      "script", "What a Python function returns. `{script: FILE:FUNCTION}` needs no type.", {.only_tensors = true});
}
