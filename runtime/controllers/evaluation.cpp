#include "evaluation.hpp"

#include <cmath>
#include <set>

#include <fmt/format.h>

#include <muster/text.hpp>

#include "scorers.hpp"

namespace muster::controllers {
namespace {

using Names = std::vector<std::string>;

constexpr const char* preferred_key = "preferred model";

/// All sites score one model, so counts of other classes than most have are garbage, which must not fail the round.
void drop_misfits(std::vector<Result>& results, Context& context) {
  std::map<std::string, std::size_t> classes;
  std::map<std::size_t, std::size_t> votes;
  for (const Result& result : results)
    if (const auto tally = Tally::of(result.payload); tally && result.payload.samples > 0)
      ++votes[classes[result.site] = tally->by_class().size()];
  if (votes.size() < 2) return;
  const std::size_t usual = std::ranges::max_element(votes, {}, [](const auto& vote) { return vote.second; })->first;
  std::erase_if(classes, [&](const auto& entry) { return entry.second == usual; });
  for (const auto& [site, count] : classes)
    context.log(LogLevel::warning,
                fmt::format("the metrics of {} are left out: they are of {} classes, not {}", site, count, usual));
  std::erase_if(results, [&](const Result& result) { return classes.contains(result.site); });
}

void warn_of_undefined(Round& round, const std::string& group, const std::vector<Result>& results) {
  std::map<std::string, Names> undefined;
  std::map<std::string, Names> infinite;
  for (const Result& result : results)
    for (const auto& [name, value] : result.payload.metrics)
      if (!std::isfinite(value) && result.payload.samples > 0)
        (std::isnan(value) ? undefined : infinite)[name].push_back(result.site);
  for (const auto& [name, sites] : undefined)
    round.warn(fmt::format("the metric \"{:.200}\" of {} has been NaN at {}, which the mean leaves out", name, group,
                           list_names(sites)));
  for (const auto& [name, sites] : infinite)
    round.warn(fmt::format("the metric \"{:.200}\" of {} has been infinite at {}", name, group, list_names(sites)));
}

/// A row for each class, or with no classes a row for each metric.
std::string table_of(const std::vector<Result>& results, const Metrics& metrics, const Names& classes) {
  const std::vector<Metrics> rows = Tally::pool(results).value_or(Tally()).by_class();
  std::string text = rows.empty() ? "metric,value\n" : "class,support,precision,recall,f1,iou,auc,auprc\n";
  for (const auto& [name, value] : rows.empty() ? metrics : Metrics())
    text += csv_cell(name) + "," + csv_cell(value) + "\n";
  for (std::size_t i = 0; i < rows.size(); ++i) {
    text += i < classes.size() ? csv_cell(classes[i]) : std::to_string(i);
    for (const char* column : {"support", "precision", "recall", "f1", "iou", "auc", "auprc"})
      text += "," + csv_cell(rows[i].at(column));
    text += "\n";
  }
  return text;
}

bool ranks_two_classes(const Result& result) {
  // Noisy counts, which come without a loss, have no scorecard.
  const Metrics& metrics = result.payload.metrics;
  const auto tally = metrics.contains("auc") && metrics.contains("loss") ? Tally::of(result.payload) : std::nullopt;
  return tally && tally->by_class().size() == 2;
}

}  // namespace

std::string preferred_split(Context& context) {
  const auto saved = context.load_state(preferred_key);
  return saved ? get<std::string>(saved->meta, "split") : "";
}

Task evaluation_task(Payload model, const std::string& split) {
  model.meta["split"] = split;
  return {
      .name = "evaluate", .data = std::move(model), .accept = {.kinds = {PayloadKind::metrics}, .check = Tally::of}};
}

Metrics record_pooled(Round& round, const std::string& group, const std::vector<Result>& results) {
  Metrics metrics = pool_metrics(results);
  round.record(group, metrics);
  if (std::ranges::any_of(results, [](const Result& one) {
        return one.payload.samples > 0 && (one.payload.kind != PayloadKind::metrics || one.payload.tensors.empty());
      })) {
    round.mark_averaged(group);
    warn_of_undefined(round, group, results);
  }
  return metrics;
}

void record_training(Round& round, const std::vector<Result>& results) {
  record_pooled(round, "train", results);
  round.record_sites("train", results);
}

Evaluation::Evaluation(Options& options)
    : Evaluation(options, options.section("evaluate", "the splits to score the model on, after a round's training")) {}

Evaluation::Evaluation(Options& options, Options& splits) : scoring_(splits) {
  for (const char* split : {"train", "val", "test"}) {
    Options* entry = splits.optional_section(split, "scores the model on this split");
    if (entry == nullptr) continue;
    const int every = entry->get("every", 1, "rounds between scores; the last round is always scored", at_least(1));
    auto [count, names] = read_scorers(*entry);
    plans_.push_back({split, every, count, std::move(names),
                      Criterion(*entry, "best",
                                "the metric that selects the best model, if not the one that early stopping watches")});
  }
  if (scoring_.chooses_threshold() && std::ranges::count(plans_, "val", &Plan::split) == 0)
    splits.reject("threshold", R"(the threshold is to be chosen on "val", so "evaluate" must list that split)");
  if (scoring_.is_asked_for() && !scores_unseen_rows())
    options.reject("evaluate",
                   R"(threshold and subgroups are for the split "val" or "test", so "evaluate" must list one)");
  Options* entry = options.optional_section("early_stopping", "ends training when a metric stops improving");
  if (entry == nullptr) return;
  stopping_ =
      Stopping{entry->choice("split", {"val", "test", "train"}, "the split to watch"),
               Criterion(*entry, "metric", "the metric to watch"),
               entry->get("patience", 3, "evaluations in a row without improvement that end training", at_least(1)),
               entry->get("min_delta", 0.0, "the least change that is an improvement", at_least(0)),
               entry->choice("against", {"best", "previous"}, "the evaluation to improve on") == "best"};
  const auto watched = std::ranges::find(plans_, stopping_->split, &Plan::split);
  if (watched == plans_.end())
    entry->reject("split",
                  fmt::format("early stopping watches \"{}\", so \"evaluate\" must list that split", stopping_->split));
  if (!watched->best.named()) watched->best = stopping_->metric;
  std::rotate(plans_.begin(), watched, watched + 1);
}

TaskTraits Evaluation::traits_of(const std::string& task) const {
  if (task == "train") return {.release = ReleaseKind::update, .splits = {"train"}};
  TaskTraits traits{.release = ReleaseKind::evaluation};
  for (const Plan& plan : plans_) traits.splits.push_back(plan.split);
  return traits;
}

Names Evaluation::with_task(Names tasks) const {
  if (!plans_.empty()) tasks.emplace_back("evaluate");
  return tasks;
}

std::int64_t Evaluation::times(int rounds) const {
  std::int64_t times = 0;
  for (const Plan& plan : plans_) times += 1 + ((rounds - 1) / plan.every);
  return times;
}

bool Evaluation::scores_unseen_rows() const {
  return std::ranges::any_of(plans_, [](const Plan& plan) { return plan.split != "train"; });
}

std::vector<Evaluation::Plan> Evaluation::plans_for(Round& round) const {
  std::vector<Plan> plans;
  Names unnamed = round.external_sites();
  for (Plan plan : plans_) {
    for (const std::string& site : plan.named) std::erase(unnamed, site);
    const bool names_sites = !plan.named.empty();
    plan.named = those_in(round, plan.named);
    if (!names_sites || !plan.named.empty()) plans.push_back(std::move(plan));
  }
  const auto test = std::ranges::find(plans_, "test", &Plan::split);
  if (test != plans_.end() && test->named.empty() && !unnamed.empty())
    plans.push_back({test->split, test->every, std::nullopt, unnamed, test->best, "external"});
  return plans;
}

void Evaluation::run(Round& round, const Ask& ask, const Aggregator* rule, bool ends_early,
                     const Completion& complete) const {
  const bool last = ends_early || round.number() == round.context().task().rounds;
  Examination examination{
      .scoring = evaluation_task(round.model(), ""), .ask = [ask](Task task, const Names& sites, bool takes_long) {
        const auto patience = takes_long ? std::optional<Duration>(std::chrono::days(365)) : std::nullopt;
        Outcome outcome = ask(std::move(task), {}, {.sites = sites, .grace = patience, .result_window = patience});
        if (!outcome.all_sat_out()) outcome.require_ok();
        return outcome;
      }};
  std::vector<std::pair<ScoredPart, std::vector<Result>>> scored;
  /// Once training has stopped early, what has become of the best model by the split that it watches.
  std::optional<Verdict> stopped;
  for (const Plan& plan : plans_for(round)) {
    if (round.number() % plan.every != 0 && !last && !stopped) continue;
    const auto scores = score(round, plan, ask);
    if (!scores) continue;
    record_pooled(round, plan.group, scores->results);
    round.record_sites(plan.group, scores->results);
    if (plan.split != "train") scored.emplace_back(ScoredPart{plan.group, plan.split}, scores->results);
    const Verdict verdict = plan.group == plan.split ? choose_best(round, plan, *scores, ask, rule) : Verdict();
    if (!stopping_) continue;
    if (stopped && round.has_best_model(stopping_->split)) {
      // That model is the one that will be used, so it is the one whose figures are wanted.
      if (const auto of_best = stopped->is_best ? scores : score(round, plan, ask, stopping_->split))
        round.record_best(stopping_->split, plan.group, of_best->metrics);
    }
    if (plan.group != stopping_->split || !has_stalled(round.context(), *scores, verdict, rule)) continue;
    if (!last)
      round.context().log(LogLevel::info, fmt::format("stopping early: {} has not improved in {} evaluations",
                                                      plan.split, stopping_->patience));
    round.finish_early();
    if (round.has_best_model(plan.split))
      round.prefer_best(examination.chosen_by = examination.scoring.best = plan.split);
    stopped = verdict;
  }
  if (!last && !stopped) return;
  if (preferred_split(round.context()) != examination.chosen_by)
    round.context().save_state(preferred_key, {.meta = {{"split", examination.chosen_by}}});
  if (complete && !complete(examination)) return;
  const bool has_two_classes =
      std::ranges::any_of(scored, [](const auto& part) { return std::ranges::any_of(part.second, ranks_two_classes); });
  if (!has_two_classes && !examination.training_alone && !scoring_.is_asked_for()) return;
  for (auto& [part, results] : scored) {
    std::ranges::transform(results, std::back_inserter(part.sites), &Result::site);
    examination.parts.insert(part.split == "val" ? examination.parts.begin() : examination.parts.end(), part);
  }
  scoring_.conclude(round, examination);
}

std::optional<Evaluation::Scores> Evaluation::score(Round& round, const Plan& plan, const Ask& ask,
                                                    const std::string& best) const {
  Task task = evaluation_task(round.model(), plan.split);
  task.best = best;
  const auto choose = [&](Names sites) {
    return plan.sites ? drawn_scorers(round, plan.split, *plan.sites, std::move(sites)) : std::move(sites);
  };
  Outcome outcome = ask(std::move(task), choose, {.sites = plan.named});
  if (outcome.all_sat_out()) {
    if (stopping_ && stopping_->split == plan.group &&
        outcome.sat_out.size() == (plan.named.empty() ? round.sites() : plan.named).size())
      throw SitesDeclined(fmt::format("early stopping watches the split \"{}\", but {}", plan.split, outcome.reason));
    round.warn(fmt::format("the model has no score on the split \"{}\" where all sites that were asked sat it out",
                           plan.split));
    return std::nullopt;
  }
  outcome.require_ok();
  drop_misfits(outcome.results, round.context());
  Scores scores{pool_metrics(outcome.results), std::move(outcome.results)};
  plan.best.require(scores.metrics, plan.split);
  return scores;
}

Evaluation::Verdict Evaluation::choose_best(Round& round, const Plan& plan, const Scores& now, const Ask& ask,
                                            const Aggregator* rule) const {
  Context& context = round.context();
  const std::string key = "best of " + plan.split;
  const auto saved = context.load_state(key);
  Standing best =
      saved ? Standing(saved->metrics) : Standing(plan.best, round.best(plan.split).value_or(Metrics()), {});
  const auto note = [&](const Scores& scores) {
    best = scores.by(plan.best);
    Payload state;
    best.save(state.metrics);
    context.save_state(key, std::move(state));
    round.save_file("best/" + plan.split + ".csv",
                    Bytes::copy_of(table_of(scores.results, scores.metrics, context.job().data.classes)));
  };

  Verdict verdict;
  if (rows_may_differ(round, plan.split, now.results) && round.has_best_model(plan.split)) {
    if (auto again = score(round, plan, ask, plan.split); again && !again->by(plan.best).same_as(best)) {
      round.record_best(plan.split, plan.split, again->metrics);
      note(*again);
      verdict.rescored = std::move(again);
    }
  }
  verdict.is_best = now.by(plan.best).gain_over(best, rule).value_or(0) > 0;
  if (verdict.is_best) {
    round.keep_best(plan.split, now.metrics);
    note(now);
  }
  return verdict;
}

bool Evaluation::has_stalled(Context& context, const Scores& now, const Verdict& verdict,
                             const Aggregator* rule) const {
  const Stopping& stopping = stopping_.value();
  stopping.metric.require(now.metrics, stopping.split);
  const std::string key = fmt::format("early stopping {}", context.task().controller);
  Metrics saved = context.load_state(key).value_or(Payload()).metrics;
  double stalls = saved["stalls"];
  Standing reference = verdict.rescored ? verdict.rescored->by(stopping.metric) : Standing(saved);
  const Standing standing = now.by(stopping.metric);
  // The previous model's score was on other rows, and only the best model has been scored again.
  const auto gain = verdict.rescored && !stopping.against_best ? std::nullopt : standing.gain_over(reference, rule);
  // A metric that has never had a value shows no lack of progress.
  if (gain && (standing.defined() || reference.defined() || !std::isnan(*gain)))
    stalls = *gain > 0 && *gain >= stopping.min_delta ? 0 : stalls + 1;
  if (verdict.rescored && verdict.is_best) stalls = 0;
  if (stopping.against_best ? gain.value_or(0) > 0 : !std::isnan(gain.value_or(0))) reference = standing;
  Payload state{.metrics = {{"stalls", stalls}}};
  reference.save(state.metrics);
  context.save_state(key, std::move(state));
  return stalls >= stopping.patience;
}

}  // namespace muster::controllers
