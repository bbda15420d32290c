#include <random>

#include <muster/record_privacy.hpp>
#include <muster/update.hpp>

#include "controllers.hpp"
#include "evaluation.hpp"
#include "statistics.hpp"

namespace muster::controllers {
namespace {

/// The relay rounds a narrow model at each site, which would lose small differences.
Payload replay_in_f32(Round& round, const Outcome& outcome) {
  return step_in_f32(round.model(), round.context(), "running values", [&](const Payload& wide) {
    Payload next = wide;
    for (const Result& result : outcome.results) next = apply_update(next, widened(result.payload));
    mend_variances(wide, next.tensors);
    return next;
  });
}

class Cyclic final : public Controller, public ScoresModels, public CountsTasks {
 public:
  explicit Cyclic(Options& options)
      : rounds_(options.required<int>("rounds", "how many times the model visits every site", at_least(1))),
        shuffled_(options.choice("order", {"fixed", "shuffled"},
                                 "the order of the sites: by name, or drawn afresh each round") == "shuffled"),
        assignment_timeout_(options.optional<Duration>(
            "assignment_timeout", "skips a site that has not fetched its task in this time", at_least(1))),
        result_timeout_(options.optional<Duration>("result_timeout", "skips a site that has not answered in this time",
                                                   at_least(1))),
        min_responses_(options.optional<std::size_t>(
            "min_responses", "how many sites must train in a round; by default all, or 1 with a time-out",
            at_least(1))),
        evaluation_(options),
        policy_(RoundPolicy::read(options)) {}

  const Scoring& scoring() const override { return evaluation_.scoring(); }
  std::int64_t times(const std::string& task) const override {
    return task == "evaluate" ? evaluation_.times(rounds_) : rounds_;
  }
  int rounds() const override { return rounds_; }
  RoundPolicy policy() const override { return policy_; }
  std::vector<std::string> tasks() const override { return evaluation_.with_task({"train"}); }

  TaskTraits task_traits(const std::string& task) const override { return evaluation_.traits_of(task); }

  void run_round(Round& round) override {
    pool_statistics(round, [&](Task task) { return round.broadcast(std::move(task)); });
    std::vector<std::string> order = round.sites();
    if (shuffled_) std::ranges::shuffle(order, std::mt19937_64(round.context().seed("cyclic.order")));
    const std::size_t needed = min_responses_.value_or(assignment_timeout_ || result_timeout_ ? 1 : order.size());
    Outcome outcome = round.relay({.name = "train", .data = round.model(), .accept = model_update()},
                                  {.sites = order,
                                   .assignment_timeout = assignment_timeout_,
                                   .result_timeout = result_timeout_,
                                   .min_responses = needed});
    outcome.require_ok();
    if (!outcome.reason.empty()) round.context().log(LogLevel::warning, "skipped: " + outcome.reason);
    round.model() = std::ranges::any_of(round.model().tensors, is_narrow, &Tensor::dtype)
                        ? replay_in_f32(round, outcome)
                        : std::move(outcome.relayed);
    record_training(round, outcome.results);
    // Sites that were just skipped are not waited for now.
    std::vector<std::string> visited;
    visited.reserve(outcome.results.size());
    for (const Result& result : outcome.results) visited.push_back(result.site);
    evaluation_.run(round, [&](Task task, const RoundRules::Choice& choose, const RoundRules::Changes& changes) {
      return round.broadcast(std::move(task), {.sites = changes.sites.empty() ? choose(visited) : changes.sites});
    });
  }

 private:
  int rounds_;
  bool shuffled_;
  std::optional<Duration> assignment_timeout_;
  std::optional<Duration> result_timeout_;
  std::optional<std::size_t> min_responses_;
  Evaluation evaluation_;
  RoundPolicy policy_;
};

}  // namespace

void add_cyclic(Registry& registry) {
  registry.add<Cyclic>("cyclic", "The model goes from site to site, and each trains it in turn.",
                       {.helpers = statistics_helper});
}

}  // namespace muster::controllers
