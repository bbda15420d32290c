#include "examination.hpp"

namespace muster::boosting {

FinalScores::FinalScores(Options& controller, bool masked)
    : FinalScores(controller, controller.section("evaluate", "how the finished model is scored"), masked) {}

FinalScores::FinalScores(Options& controller, Options& evaluate, bool masked)
    : scoring_(evaluate), baselines_(Scoring::read_baselines(controller)), masked_(masked) {
  Options* test = evaluate.optional_section("test", "which sites score the split test");
  if (test == nullptr) return;
  testers_ = test->optional<Names>("sites", "the sites' names; by default, all that have the split").value_or(Names());
  test->names_sites("sites", testers_);
}

Names FinalScores::tasks() const {
  if (!baselines_) return {};
  return masked_ ? Names{baseline_task} : Names{baseline_task, baseline_model_task};
}

void FinalScores::run(Round& round, const Finished& model) const {
  const Forest& forest = model.forest;
  const Names external = names_testers() ? Names() : round.external_sites();
  if (model.objective.kind != Objective::Kind::logistic && external.empty() && !names_testers() && !baselines_ &&
      !scoring_.is_asked_for())
    return;
  const std::int64_t grown = std::ssize(forest.trees) / std::ssize(forest.base_scores);
  const Acceptance tally{.check = Tally::of};
  Examination examination{
      .scoring = {.name = "boost.evaluate",
                  .data = {.kind = PayloadKind::custom,
                           .tensors = {Tensor(model_file, DType::u8, {std::ssize(model.json)},
                                              Bytes::copy_of(model.json))},
                           .meta = {{"iterations", model.stopped_early ? forest.best_iteration + 1 : grown}}},
                  .accept = tally},
      .chosen_by = model.stopped_early ? "val" : "",
      .ask =
          [&round](Task task, const Names& sites, bool /*takes_long*/) {
            Outcome outcome = round.broadcast(std::move(task), {.sites = sites});
            if (!outcome.all_sat_out()) outcome.require_ok();
            return outcome;
          },
      .on_scores =
          [&](const ScoredPart& part, const std::vector<Result>& results) {
            if (part.name == "val" || (part.name == "test" && !names_testers())) return;
            round.record(part.name, pool_metrics(results));
            round.record_sites(part.name, results);
            if (model.stopped_early) round.record_best("val", part.name, pool_metrics(results));
          }};
  for (ScoredPart part : {ScoredPart{"val", "val", model.with_val},
                          {"test", "test", names_testers() ? those_in(round, testers_) : model.with_test},
                          {"external", "test", external}})
    if (!part.sites.empty()) examination.parts.push_back(std::move(part));
  if (examination.parts.empty() && (baselines_ || scoring_.is_asked_for()))
    round.warn(
        R"(baselines, threshold and subgroups have had no effect: no site has sent scores of a split "val" or "test")");
  const Payload rounds{.kind = PayloadKind::custom, .meta = {{"iterations", grown}}};
  if (baselines_) examination.training_alone = Task{.name = baseline_task, .data = rounds, .accept = tally};
  if (baselines_ && !masked_) examination.fetching_own = Task{.name = baseline_model_task, .data = rounds};
  scoring_.conclude(round, examination);
}

}  // namespace muster::boosting
