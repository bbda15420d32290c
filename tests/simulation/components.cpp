#include "simulation/components.hpp"

namespace muster::test {
namespace {

Stage* playing = nullptr;

class Train final : public Executor {
 public:
  std::vector<std::string> datasets() const override { return {"rows"}; }

  Payload execute(const std::string& /*task*/, Payload data, Context& context, const AbortSignal& /*abort*/) override {
    const std::int64_t count = context.load_state("count").value_or(Payload{.samples = 0}).samples + 1;
    context.save_state("count", {.samples = count});
    if (playing->bad_luck != nullptr && playing->bad_luck->one_in(15)) throw Error("bad luck");
    const int site = context.site().back() - '0';
    const auto values = data.tensors.at(0).mutable_values<float>();
    for (std::size_t i = 0; i < 4; ++i)
      values[i] = (0.75F * values[i]) + static_cast<float>((site * count) + static_cast<std::int64_t>(i));
    return {.tensors = data.tensors, .samples = site, .meta = {{"made for", context.task().round}}};
  }
};

class Noise final : public Filter {
 public:
  std::optional<GaussianNoise> noise() const override { return GaussianNoise{.mu = 0.1, .delta = 1e-5}; }

  Payload process(Payload payload, Context& /*context*/) override {
    payload.meta["draw"] = ++playing->draws_of_noise;
    return payload;
  }
};

class Late final : public Controller {
 public:
  explicit Late(Options& options) : rounds_(options.required<int>("rounds", "")), policy_(RoundPolicy::read(options)) {}

  int rounds() const override { return rounds_; }
  RoundPolicy policy() const override { return policy_; }

  void run_round(Round& round) override {
    const Outcome outcome =
        round.broadcast({.name = "train", .data = round.model(), .accept = model_update(), .collect_late = true},
                        {.min_responses = 1, .timeout = Duration(400)});
    outcome.require_ok();
    round.model().tensors = outcome.results.front().payload.tensors;
    // This leaves a failed attempt with sites that are still at work.
    if (playing->bad_luck != nullptr && playing->bad_luck->one_in(4)) throw RoundFailed("bad luck");
  }

 private:
  int rounds_;
  RoundPolicy policy_;
};

class Informer final : public Handler {
 public:
  void on_event(Event event, Context& context) override {
    if (event == Event::round_start) playing->witness.attempt_began();
    if (event == Event::after_task_result_filter)
      playing->witness.admitted(context.site(), context.task(), get<std::int64_t>(context.payload()->meta, "made for"));
  }
};

}  // namespace

Catalog& catalog_for(Stage& stage) {
  static Catalog catalog;
  if (std::exchange(playing, &stage) == nullptr) {
    catalog.add<Train>("sim.train");
    catalog.add<Noise>("sim.noise");
    catalog.add<Late>("sim.late");
    catalog.add<Informer>("sim.witness");
  }
  return catalog;
}

}  // namespace muster::test
