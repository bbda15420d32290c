// FedBuff (Nguyen et al., 2022). Sites train without waiting for each other, each from the model that was current when
// it began, and a round ends as soon as `buffer` updates have come. A site answers at most once in a round, and goes on
// from that round's model. So an update is known by its site and the round that it began in, and none can count twice.

#include <cmath>
#include <random>
#include <set>

#include <fmt/format.h>

#include <muster/record_privacy.hpp>
#include <muster/round_rules.hpp>
#include <muster/update.hpp>

#include "arrival_order.hpp"
#include "controllers.hpp"
#include "evaluation.hpp"
#include "server_optimizer.hpp"
#include "statistics.hpp"

namespace muster::controllers {
namespace {

/// The answers that one round has taken.
struct Buffer {
  /// Differences, each scaled for its age.
  std::vector<Result> updates;
  std::set<std::string> answered;
  /// Why the first site failed, and why the first sat the task out.
  std::string failure;
  std::string excuse;
};

double weight_for_age(int staleness) { return 1 / std::sqrt(1.0 + staleness); }

/// Refuses the options of `fedavg` that cannot work here, each with its reason.
Options& without_synchronous_options(Options& options) {
  const std::map<std::string, const char*> reasons{
      {"secure_aggregation", "masks cancel only among sites that began from one model; use fedavg"},
      {"scaffold", "control variates need all updates of a round to come from one model; use fedavg"},
      {"edge_rounds", "an edge's rounds wait for its slowest site; use fedavg, or let edges only pass tasks on"},
      {"baselines", "a site alone cannot take the same steps; use fedavg"},
      {"cohort", "\"concurrency\" says how many sites are at work, and \"buffer\" how many updates end a round"}};
  for (const std::string& key : options.keys())
    if (reasons.contains(key) && (key != "secure_aggregation" || options.is_mapping(key)))
      options.reject(key, fmt::format("fedbuff takes no \"{}\": {}", key, reasons.at(key)));
  return options;
}

class FedBuff final : public Controller, public ScoresModels, public CountsTasks {
 public:
  explicit FedBuff(Options& options)
      : rounds_(without_synchronous_options(options).required<int>("rounds", "how many steps the model takes",
                                                                   at_least(1))),
        buffer_(options.required<std::size_t>("buffer", "how many updates end a round", at_least(1))),
        concurrency_(
            options.optional<std::size_t>("concurrency", "sites at work at once; by default, all", at_least(1))),
        max_staleness_(options.optional<int>("max_staleness",
                                             "drops an update whose model is more rounds old than this", at_least(0))),
        aggregator_(options.component<Aggregator>("aggregator", "average", "how updates become the next model")),
        evaluation_(options),
        rules_(RoundRules::without_cohort(options)),
        policy_(RoundPolicy::read(options)),
        replay_(options) {
    options.needs_sites("buffer", buffer_);
    for (const char* key : {"buffer", "concurrency", "max_staleness"}) options.retunable(key);
    if (Options* entry = options.optional_section("server_optimizer", "steps the model by the aggregate update"))
      optimizer_.emplace(*entry);
    if (!aggregator_->needs_only_mean() || aggregator_->is_personal())
      options.reject(
          "aggregator",
          "fedbuff needs an aggregator that takes one mean: a robust rule would take a slow site's update for "
          "an attack, and personal models follow no common model");
  }

  const Scoring& scoring() const override { return evaluation_.scoring(); }
  std::int64_t times(const std::string& task) const override {
    return task == "evaluate" ? evaluation_.times(rounds_) : rounds_;
  }
  int rounds() const override { return rounds_; }
  RoundPolicy policy() const override { return policy_; }
  std::vector<std::string> tasks() const override { return evaluation_.with_task({"train"}); }
  TaskTraits task_traits(const std::string& task) const override { return evaluation_.traits_of(task); }

  void check(const JobInfo& job) const override {
    if (buffer_ > job.min_sites)
      throw InputError(fmt::format(
          "a round needs {} updates, and each site gives at most one; lower \"buffer\", or raise sites.min from {}",
          buffer_, job.min_sites));
  }

  void run_round(Round& round) override {
    pool_statistics(round, [&](Task task) { return rules_.ask_all(round, std::move(task)); }, aggregator_.get());
    Task task{.name = "train", .data = round.model(), .accept = model_update()};
    if (optimizer_) task.data.meta["server_optimizer"] = true;
    const Buffer buffer = replay_.covers(round.number()) ? replay(round, task) : fill(round, task);
    // The last evaluation would wait behind work that no round will take.
    if (round.number() == rounds_) round.cancel_async();
    if (!buffer.updates.empty()) step(round, buffer.updates);
    evaluation_.run(round, [&](Task scoring, const RoundRules::Choice& choose, RoundRules::Changes changes) {
      return rules_.with(std::move(changes)).ask_all(round, std::move(scoring), choose);
    });
  }

 private:
  /// Gives the free places to idle sites. Returns false if no site is left to wait for.
  bool put_to_work(Round& round, const Task& task, const Buffer& buffer) const {
    const std::vector<std::string> owing = round.owing();
    const auto is_there = [&](const std::string& site) { return !round.is_lost(site); };
    const auto working = static_cast<std::size_t>(std::ranges::count_if(owing, is_there));
    std::vector<std::string> idle;
    std::ranges::set_difference(round.sites(), owing, std::back_inserter(idle));
    std::erase_if(idle, [&](const std::string& site) { return buffer.answered.contains(site); });
    // A lost site is asked only if the round cannot end without it.
    if (working > 0 || std::ranges::any_of(idle, is_there)) std::erase_if(idle, std::not_fn(is_there));
    if (concurrency_) {
      std::ranges::shuffle(idle,
                           std::mt19937_64(round.context().seed(fmt::format("places {}", buffer.answered.size()))));
      idle.resize(std::min(idle.size(), *concurrency_ - std::min(*concurrency_, working)));
    }
    if (!idle.empty()) round.start_async(task, idle);
    return !idle.empty() || !owing.empty();
  }

  Buffer fill(Round& round, const Task& task) const {
    Buffer buffer;
    while (buffer.updates.size() < buffer_ && put_to_work(round, task, buffer)) {
      auto result = round.next_result();
      if (!result) continue;
      const bool too_old = max_staleness_ && round.number() - result->task.round > *max_staleness_;
      take(round, std::move(*result), too_old, buffer);
    }
    if (buffer.updates.size() < buffer_ && !buffer.failure.empty()) throw RoundFailed(buffer.failure);
    if (buffer.updates.empty()) throw SitesDeclined("no site can train: " + buffer.excuse);
    return buffer;
  }

  Buffer replay(Round& round, const Task& task) const {
    Buffer buffer;
    for (const std::string& site : replay_.started_in(round.number()))
      if (!std::ranges::binary_search(round.sites(), site))
        throw Error(fmt::format(
            "the replay needs the site {}, which is not in this job; give it the sites of the run that it replays",
            site));
    round.start_async(task, replay_.started_in(round.number()));
    for (const auto& [site, dropped] : replay_.taken_in(round.number())) {
      if (!std::ranges::binary_search(round.owing(), site))
        throw Error(
            fmt::format("the replay cannot go on, since the task of {} has ended with a restart or a retune", site));
      std::optional<Result> result;
      while (!result) result = round.next_result(site);
      if (!result->ok())
        throw Error(fmt::format("the replay needs an update from {}, which gave none: {}", site, result->cause));
      take(round, std::move(*result), dropped, buffer);
    }
    return buffer;
  }

  static void take(Round& round, Result result, bool too_old, Buffer& buffer) {
    buffer.answered.insert(result.site);
    if (!result.ok() || result.payload.weight_in_mean() == 0) {
      const bool failed = !result.ok() && result.status != Status::sat_out;
      if (failed)
        round.warn(fmt::format(
            "{} has failed to train, and rounds go on without it when it does; rounds.jsonl says why", result.site));
      if (std::string& first = failed ? buffer.failure : buffer.excuse; first.empty())
        first = fmt::format("{} {} the task \"train\" of round {}: {}", result.site, failed ? "failed" : "sits out",
                            result.task.round, result.cause);
      return;
    }
    const int staleness = round.number() - result.task.round;
    round.context().annotate(result.site, "staleness", std::int64_t{staleness});
    if (too_old) {
      round.record_share(result.site, std::nullopt);
      return round.warn(fmt::format(
          "updates of {} have been dropped, since they were older than max_staleness; the status counts them",
          result.site));
    }
    const Payload& began_with = *result.task_data;
    result.payload = to_difference(began_with, std::move(result.payload));
    if (staleness > 0) result.payload = scale_update(began_with, std::move(result.payload), weight_for_age(staleness));
    result.task_data.reset();
    buffer.updates.push_back(std::move(result));
  }

  void step(Round& round, const std::vector<Result>& updates) {
    Stepping stepping(*aggregator_, optimizer_);
    round.aggregate(stepping, updates);
    record_training(round, updates);
    double total = 0;
    for (const Result& update : updates) total += update.payload.weight_in_mean();
    for (const Result& update : updates)
      round.record_share(update.site,
                         weight_for_age(round.number() - update.task.round) * update.payload.weight_in_mean() / total);
  }

  int rounds_;
  std::size_t buffer_;
  std::optional<std::size_t> concurrency_;
  std::optional<int> max_staleness_;
  std::shared_ptr<Aggregator> aggregator_;
  std::optional<ServerOptimizer> optimizer_;
  Evaluation evaluation_;
  /// For evaluations, and for a table's statistics.
  RoundRules rules_;
  RoundPolicy policy_;
  ArrivalOrder replay_;
};

}  // namespace

void add_fedbuff(Registry& registry) {
  registry.add<FedBuff>("fedbuff", "Sites train without waiting for each other, and each few updates move the model.",
                        {.helpers = statistics_helper,
                         .usual_tasks = {{"train", ReleaseKind::update}, {"evaluate", ReleaseKind::evaluation}}});
}

}  // namespace muster::controllers
