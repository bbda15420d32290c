#include <cmath>

#include <fmt/format.h>

#include "agreement.hpp"
#include "examination.hpp"
#include "forest_store.hpp"
#include "model_writer.hpp"
#include "scores.hpp"

namespace muster::boosting {
namespace {

class Boosting final : public ControllerWithParams {
 public:
  explicit Boosting(Options& options)
      : rounds_(options.required<int>("rounds", "how many trees to grow; with several classes, how many for each",
                                      at_least(1))),
        patience_(options.optional<int>(
            "early_stopping_rounds", "ends the job after this many rounds with no better score on val", at_least(1))),
        params_(options.section("params", "how the trees are grown, under XGBoost's names")),
        policy_(RoundPolicy::read(options)),
        final_(options, SecureAggregation::read(options).has_value()) {}

  const Params& params() const override { return params_; }
  const Scoring& scoring() const override { return final_.scoring(); }
  int rounds() const override { return rounds_; }
  bool needs_model() const override { return false; }
  bool has_fixed_cohort() const override { return true; }
  RoundPolicy policy() const override { return policy_; }
  Names tasks() const override {
    Names all{"boost.describe", "boost.labels", "boost.gaps", "boost.ranks", "boost.histograms", "boost.evaluate"};
    std::ranges::copy(final_.tasks(), std::back_inserter(all));
    return all;
  }
  TaskTraits task_traits(const std::string& task) const override {
    return {.release = release_of(task),
            .splits = task == "boost.evaluate" ? Names() : Names{"train"},
            .by_site = task == baseline_model_task ? BySite::if_allowed : BySite::no,
            .executor = task.starts_with("boost.") ? "boosting" : ""};
  }

  void check(const JobInfo& job) const override {
    if (job.has_model) throw InputError("boosting grows its own model, so the job cannot have a \"model\"");
    if (params_.objective_for(job.data).kind == Loss::cox && (!final_.tasks().empty() || scoring().is_asked_for()))
      throw InputError("survival:cox predicts a risk and no label, so it takes no baselines, threshold or subgroups");
  }

  void run_round(Round& round) override {
    Context& context = round.context();
    const DataSpec& data = context.job().data;
    const Objective objective = params_.objective_for(data);
    const std::string settings =
        fmt::format("{} with {} output(s), scale_pos_weight {}, max_delta_step {} and last eval_metric {}",
                    Objective::names().at(static_cast<std::size_t>(objective.kind)), objective.outputs,
                    objective.positive_weight, objective.max_delta_step, params_.metrics.back());
    Forest& forest = store_.load(round);
    const bool begins = forest.settings.empty();
    if (begins) forest = {.settings = settings, .sites = round.sites()};
    if (forest.settings != settings)
      throw Error(fmt::format("the trees so far are for {}, so they cannot go on for {}", forest.settings, settings));
    for (const std::vector<float>& edges : forest.edges)
      if (edges.size() > params_.max_bin)
        throw Error(fmt::format("the trees so far have a feature with {} bins, so max_bin cannot be {}", edges.size(),
                                params_.max_bin));
    if (forest.sites.empty())
      throw SitesDeclined("no site has rows to train on: each is under sites.external, or has no train split");
    Sites sites(round, forest, objective);
    if (begins) {
      agree(forest, sites, params_, objective, data);
      add_trees(forest, sites, {});
    } else if (sites.agree_on_masks() != forest.sites) {
      throw Error("the sites have masked their sums among others than those that the trees so far come from");
    }
    const std::vector<Result> results =
        add_trees(forest, sites, grow_round(forest, sites, params_.rules, context.seed("boosting")));
    if (val_has_changed(round, results) && forest.best_iteration >= 0) score_best_again(round, forest, objective);
    const bool stops = record(round, forest, results);
    if (stops) {
      round.finish_early();
      round.prefer_best("val");
    }
    store_.save(round, objective, patience_.has_value());
    round.save_file("inference.json", Bytes::copy_of(describe_inference(forest, objective, data, stops)));
    const auto scorers = [&](const std::string& split) {
      Names names;
      for (const Result& own : scores_of(results, split, params_.metrics)) names.push_back(own.site);
      return names;
    };
    if (stops || round.number() == rounds_)
      final_.run(round, {forest, objective, ModelWriter{forest, objective, data}.whole(patience_.has_value()), stops,
                         scorers("val"), scorers("test")});
  }

 private:
  /// Whether a site has said so since the last round.
  static bool val_has_changed(Round& round, const std::vector<Result>& results) {
    const std::string key = "boosting val";
    std::int64_t changes = 0;
    for (const Result& result : results) changes += static_cast<std::int64_t>(round.changes_to("val", result.site));
    if (round.context().load_state(key).value_or(Payload{.samples = 0}).samples == changes) return false;
    round.context().save_state(key, {.samples = changes});
    return true;
  }

  void score_best_again(Round& round, Forest& forest, const Objective& objective) const {
    Forest best = forest;
    best.trees.resize((forest.best_iteration + 1) * forest.base_scores.size());
    const std::vector<Result> results = add_trees(best, Sites(round, best, objective), {});
    const Metrics val = pooled(scores_of(results, "val", params_.metrics), params_.metrics);
    if (val.empty() || std::isnan(val.at(params_.metrics.back()))) return;
    forest.best_score = val.at(params_.metrics.back());
    round.record_best("val", "val", val);
    for (const char* split : {"train", "test"})
      if (const Metrics other = pooled(scores_of(results, split, params_.metrics), params_.metrics); !other.empty())
        round.record_best("val", split, other);
  }

  const char* counted() const { return params_.objective.kind == Loss::cox ? "events" : "rows"; }

  /// `scores` are the split's part of `results`.
  void explain_gaps(Round& round, const std::string& split, const std::vector<Result>& results,
                    const std::vector<Result>& scores) const {
    for (const Result& result : results)
      if (result.payload.meta.contains(too_few_in(split)))
        round.warn(fmt::format("{} sends no metrics of the split \"{}\": it has fewer {} than policy.min_count",
                               result.site, split, counted()));
    for (const Result& own : scores)
      if (std::ranges::any_of(params_.metrics, rises) && !has_ranking(own))
        round.warn(
            fmt::format("auc and aucpr are without {}, whose policy keeps histograms of scores at the site", own.site));
    if (split == "val" && patience_ && rises(params_.metrics.back()) && !scores.empty() &&
        std::ranges::none_of(scores, has_ranking))
      throw Error(
          fmt::format("early_stopping_rounds watches {}, which needs histograms of scores, and each site's policy "
                      "keeps those back; end eval_metric with a loss, such as logloss",
                      params_.metrics.back()));
  }

  /// Returns whether to stop early.
  bool record(Round& round, Forest& forest, const std::vector<Result>& results) const {
    std::map<std::string, Metrics> by_split;
    for (const std::string split : {"train", "val", "test"}) {
      if (split == "test" && final_.names_testers()) continue;
      const std::vector<Result> scores = scores_of(results, split, params_.metrics);
      const Metrics metrics = pooled(scores, params_.metrics);
      round.record(split, metrics);
      round.record_sites(split, scores);
      if (!metrics.empty()) by_split[split] = metrics;
      explain_gaps(round, split, results, scores);
    }
    const Metrics val = by_split["val"];
    const std::vector<Result> trained = scores_of(results, "train", params_.metrics);
    for (const Result& result : results)
      if (std::ranges::count(trained, result.site, &Result::site) == 0 &&
          !result.payload.meta.contains(too_few_in("train")))
        round.warn(result.site + " sends no metrics: its policy.share_metrics keeps them at the site");
    if (val.empty() && patience_)
      throw Error(fmt::format(
          "early_stopping_rounds watches the split \"val\", of which no site sends metrics; give its dataset that "
          "split or a holdout, with at least policy.min_count {}",
          counted()));
    const std::string& metric = params_.metrics.back();
    if (val.empty() || std::isnan(val.at(metric))) return false;
    const std::int64_t iteration = (std::ssize(forest.trees) / std::ssize(forest.base_scores)) - 1;
    if (forest.best_iteration < 0 ||
        (rises(metric) ? val.at(metric) > forest.best_score : val.at(metric) < forest.best_score)) {
      forest.best_iteration = iteration;
      forest.best_score = val.at(metric);
      round.keep_best("val", val);
      for (const auto& [split, metrics] : by_split)
        if (split != "val") round.record_best("val", split, metrics);
    }
    return patience_ && iteration - forest.best_iteration >= *patience_;
  }

  int rounds_;
  std::optional<int> patience_;
  Params params_;
  RoundPolicy policy_;
  FinalScores final_;
  ForestStore store_;
};

}  // namespace

void add_controller(Registry& registry) {
  registry.add<Boosting>("boosting", "Grows XGBoost's trees from the summed histograms of all sites' rows.",
                         {.usual_tasks = {{"boost.describe", ReleaseKind::summary},
                                          {"boost.labels", ReleaseKind::sum},
                                          {"boost.gaps", ReleaseKind::summary},
                                          {"boost.ranks", ReleaseKind::sum},
                                          {"boost.histograms", ReleaseKind::sum},
                                          {"boost.evaluate", ReleaseKind::summary}}});
}

}  // namespace muster::boosting
