#include "evaluation.hpp"

namespace muster::controllers {

Task evaluation_task(Payload model, const std::string& split) {
  model.meta["split"] = split;
  return {.name = "evaluate", .data = std::move(model), .accept = {.kinds = {PayloadKind::metrics}}};
}

Evaluation::Evaluation(Options& options) {
  Options& splits = options.section("evaluate", "the splits to score the model on, after a round's training");
  for (const char* split : {"train", "val", "test"})
    if (Options* entry = splits.optional_section(split, "scores it on this split"))
      schedules_.push_back(
          {split, entry->get("every", 1, "rounds between scores; the last round is always scored", at_least(1))});
}

std::vector<std::string> Evaluation::with_task(std::vector<std::string> tasks) const {
  if (!schedules_.empty()) tasks.emplace_back("evaluate");
  return tasks;
}

void Evaluation::run(Round& round, const std::function<Outcome(Task)>& ask) const {
  for (const Schedule& schedule : schedules_) {
    if (round.number() % schedule.every != 0 && round.number() != round.context().task().rounds) continue;
    const Outcome outcome = ask(evaluation_task(round.model(), schedule.split));
    outcome.require_ok();
    round.record(schedule.split, pool_metrics(outcome.results));
  }
}

}  // namespace muster::controllers
