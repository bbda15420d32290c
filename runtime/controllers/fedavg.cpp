#include <fmt/format.h>

#include <muster/record_privacy.hpp>

#include "baseline.hpp"
#include "collusion.hpp"
#include "controllers.hpp"
#include "evaluation.hpp"
#include "personal.hpp"
#include "scaffold.hpp"
#include "server_optimizer.hpp"
#include "statistics.hpp"

namespace muster::controllers {
namespace {

class FedAvg final : public Controller, public ScoresModels, public CountsTasks {
 public:
  explicit FedAvg(Options& options)
      : FedAvg(options, options.required<int>("rounds", "how many rounds to train for", at_least(1))) {}

  /// The rounds that an edge runs among its own sites, for the job's controller whose entry is `above`.
  static std::shared_ptr<Controller> at_edge(Options& above, const EdgeShare& share) {
    const int count = read_edge_count(above).value_or(0);
    if (count == 0 || share.job_rounds > std::numeric_limits<int>::max() / count)
      throw Error("the job gives this edge no rounds to run");
    Options& own = above.section("edge", "");
    const bool has_patience = std::ranges::count(own.keys(), "wait_for_sites") > 0;
    const auto controller = std::make_shared<FedAvg>(own, share.job_rounds * count);
    controller->rules_.fit_to(share);
    controller->at_edge_ = true;
    const RoundPolicy of_job = RoundPolicy::read(above);
    if (!has_patience) controller->policy_.wait_for_sites = of_job.wait_for_sites;
    if (!controller->policy_.retry_delay) controller->policy_.retry_delay = of_job.retry_delay;
    return controller;
  }

  FedAvg(Options& options, int rounds)
      : rounds_(rounds),
        aggregator_(options.component<Aggregator>("aggregator", "average", "how results become the next model")),
        scaffold_(options.get("scaffold", false, "corrects each site's drift with control variates")),
        evaluation_(options),
        baselines_(Scoring::read_baselines(options)),
        secure_(SecureAggregation::read(options)),
        has_cohort_(std::ranges::count(options.keys(), "cohort") > 0),
        rules_(options, secure_),
        policy_(RoundPolicy::read(options)) {
    if (Options* entry = options.optional_section("server_optimizer", "steps the model by the aggregate update"))
      optimizer_.emplace(*entry);
    if (Options* entry = options.optional_section("attack", "for experiments: sites that collude"))
      collusion_.emplace(*entry);
    if (scaffold_ && aggregator_->accepts_non_finite())
      options.reject("scaffold",
                     "scaffold cannot be combined with a robust rule: a hostile site could steer the control variates");
    if (secure_ && (!aggregator_->needs_only_mean() || aggregator_->is_personal() || collusion_))
      options.reject(
          "secure_aggregation",
          fmt::format("secure aggregation gives the server only the mean of the results, and the {} needs each one",
                      collusion_ ? "attack" : "aggregator"));
    if (aggregator_->is_personal() && (scaffold_ || optimizer_))
      options.reject("aggregator",
                     "personal models go with neither scaffold nor a server_optimizer, which follow one model");
    read_edge_rounds(options);
    if (baselines_ && !evaluation_.scores_unseen_rows())
      options.reject("baselines", R"(baselines are scored on "test" or "val", so "evaluate" must list one of those)");
    if (baselines_ && (optimizer_ || edge_rounds_ || aggregator_->is_personal()))
      options.reject(
          "baselines",
          "a site alone cannot take the same steps as a job with a server_optimizer, edge_rounds or personal models");
  }

  const Scoring& scoring() const override { return evaluation_.scoring(); }
  std::int64_t times(const std::string& task) const override {
    const std::int64_t at_sites = std::int64_t{rounds_} * edge_rounds_.value_or(1);
    if (task != "evaluate") return task == "train" ? at_sites : rounds_;
    return evaluation_.times(rounds_) + (edges_evaluate_ ? edges_evaluate_->times(static_cast<int>(at_sites)) : 0);
  }
  std::vector<HelperTask> helpers() const override {
    return baselines_ ? baseline_helper() : std::vector<HelperTask>();
  }
  int rounds() const override { return rounds_; }
  RoundPolicy policy() const override { return policy_; }
  bool sends_model_to_all() const override {
    return rules_.asks_everyone() && !scaffold_ && !aggregator_->is_personal();
  }
  std::vector<std::string> tasks() const override {
    std::vector<std::string> names = (edges_evaluate_ ? *edges_evaluate_ : evaluation_).with_task({"train"});
    if (baselines_) names.emplace_back(baseline_task);
    if (baselines_ && !secure_) names.emplace_back(baseline_model_task);
    return names;
  }

  TaskTraits task_traits(const std::string& task) const override {
    if (task == baseline_model_task) return {.release = ReleaseKind::own_model, .by_site = BySite::if_allowed};
    TaskTraits traits = (edges_evaluate_ ? *edges_evaluate_ : evaluation_).traits_of(task);
    if (edges_evaluate_ && task != "train")
      std::ranges::copy(evaluation_.traits_of(task).splits, std::back_inserter(traits.splits));
    traits.rounds_at_edges = task == "train" && edge_rounds_;
    traits.control_variates = task == "train" && scaffold_;
    return traits;
  }

  void check(const JobInfo& job) const override {
    if (secure_) {
      secure_->check(job.min_sites < secure_->threshold ? job.min_sites
                     : has_cohort_                      ? rules_.cohort_of(SecureAggregation::max_sites + 1)
                                                        : job.min_sites);
      if (const std::size_t least = rules_.least_results(job.min_sites); least < secure_->threshold)
        secure_->check(least);
    }
    if (const std::size_t least = rules_.least_results(job.min_sites); least < aggregator_->min_results())
      throw InputError(fmt::format(
          "the aggregator needs {} results, but a round could end with {}; raise sites.min, cohort or quorum",
          aggregator_->min_results(), least));
  }

  void run_round(Round& round) override {
    pool_statistics(round, [&](Task task) { return rules_.ask_all(round, std::move(task)); }, aggregator_.get());
    if (baselines_) keep_first_model(round);
    train(round);
    const auto ask = [&](Task task, const RoundRules::Choice& choose, RoundRules::Changes changes) {
      const auto split = !task.best.empty() || !changes.sites.empty() ? "" : get<std::string>(task.data.meta, "split");
      task.personal = aggregator_->is_personal();
      Outcome outcome = rules_.with(std::move(changes)).ask_all(round, std::move(task), choose);
      if (aggregator_->is_personal() && !split.empty()) record_by_edge(round, split, outcome.results);
      return outcome;
    };
    evaluation_.run(round, ask, aggregator_.get(), false, [&](Examination& examination) {
      if (baselines_) add_baselines(round, examination, !secure_);
      return !at_edge_;
    });
  }

 private:
  /// Whether nothing looks at a single site's update.
  bool needs_only_mean() const { return aggregator_->needs_only_mean() && !scaffold_ && !collusion_ && !secure_; }

  static std::optional<int> read_edge_count(Options& options) {
    return options.optional<int>("edge_rounds", "rounds that each edge runs among its own sites, for each of these",
                                 {.min = 1, .max = 1e6});
  }

  /// The edges run a controller of their own with these options, so here they are only checked.
  void read_edge_rounds(Options& options) {
    edge_rounds_ = read_edge_count(options);
    if (edge_rounds_ && !needs_only_mean())
      options.reject("edge_rounds",
                     "an edge sends the mean of its rounds, so edge_rounds go with no robust rule, scaffold, attack or "
                     "secure aggregation");
    if (edge_rounds_ && rounds_ > std::numeric_limits<int>::max() / *edge_rounds_)
      options.reject("edge_rounds", "there are too many rounds in all");
    Options* edge = options.optional_section("edge", "the options of the rounds that edges run");
    if (edge == nullptr) return;
    if (!edge_rounds_ && !edge->keys().empty()) options.reject("edge", "\"edge\" needs \"edge_rounds\"");
    if (Evaluation own(*edge); !own.with_task({}).empty()) edges_evaluate_ = std::move(own);
    const RoundRules rules(*edge);
    RoundPolicy::read(*edge);
  }

  void train(Round& round) {
    Task task{.name = "train", .data = scaffold_ ? with_controls(round) : round.model(), .accept = model_update()};
    task.accept.finite = !aggregator_->accepts_non_finite();
    task.masked = secure_.has_value();
    if (optimizer_) task.data.meta["server_optimizer"] = true;
    task.personal = aggregator_->is_personal();
    if (needs_only_mean()) task.at_edges = edge_rounds_ ? AtEdges::train : AtEdges::average;
    if (edge_rounds_) task.accept.min_samples = 0;
    Outcome outcome = rules_.ask_cohort(round, std::move(task));
    std::erase_if(outcome.results,
                  [](const Result& result) { return result.payload.samples == 0 || result.payload.weight == 0; });

    if (scaffold_) absorb_controls(round, outcome.results);
    if (collusion_) collusion_->apply(round.model(), outcome.results);
    Stepping stepping(*aggregator_, optimizer_);
    if (aggregator_->is_personal())
      aggregate_personally(round, *aggregator_, outcome.results);
    else
      round.aggregate(stepping, outcome.results);
    record_training(round, outcome.results);
  }

  int rounds_;
  std::shared_ptr<Aggregator> aggregator_;
  bool scaffold_;
  std::optional<ServerOptimizer> optimizer_;
  std::optional<Collusion> collusion_;
  Evaluation evaluation_;
  bool baselines_;
  bool at_edge_ = false;
  std::optional<SecureAggregation> secure_;
  bool has_cohort_;
  RoundRules rules_;
  RoundPolicy policy_;
  std::optional<int> edge_rounds_;
  std::optional<Evaluation> edges_evaluate_;
};

}  // namespace

void add_fedavg(Registry& registry) {
  registry.add<FedAvg>("fedavg", "A cohort of sites trains the model, and their results are aggregated.",
                       {.helpers = statistics_helper,
                        .edge_rounds = FedAvg::at_edge,
                        .usual_tasks = {{"train", ReleaseKind::update}, {"evaluate", ReleaseKind::evaluation}}});
}

}  // namespace muster::controllers
