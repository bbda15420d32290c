#pragma once

#include <string>
#include <vector>

#include <muster/scoring.hpp>

#include "criterion.hpp"
#include "standing.hpp"

namespace muster::controllers {

/// Asks a site to score `model` on a split of its data.
Task evaluation_task(Payload model, const std::string& split);

/// The split whose best model stands for the job so far. Empty if the last model does.
std::string preferred_split(Context& context);

/// Records the metrics of all results together, labelled as averaged unless each has a tally.
Metrics record_pooled(Round& round, const std::string& group, const std::vector<Result>& results);

/// Records what sites reported as they trained.
void record_training(Round& round, const std::vector<Result>& results);

/// A controller's `evaluate` and `early_stopping`: which splits the model is scored on, and what follows from that.
class Evaluation {
 public:
  /// Hands the task to the sites that `changes` names, or else to those that `choose` picks.
  using Ask = std::function<Outcome(Task task, const RoundRules::Choice& choose, RoundRules::Changes changes)>;
  /// Adds to how the finished model is examined, or returns false if it is not to be.
  using Completion = std::function<bool(Examination& examination)>;

  explicit Evaluation(Options& options);

  /// `tasks`, and "evaluate" if there is anything to evaluate.
  std::vector<std::string> with_task(std::vector<std::string> tasks) const;
  /// Of the tasks "train" and "evaluate".
  TaskTraits traits_of(const std::string& task) const;

  const Scoring& scoring() const { return scoring_; }
  /// How many times a job of so many rounds asks a site for a score.
  std::int64_t times(int rounds) const;
  /// Whether it scores `val` or `test`.
  bool scores_unseen_rows() const;

  /// Scores the round's model on each split that is due, records the metrics and keeps the best models. All splits are
  /// due in the last round, also if early stopping makes it so, or the controller `ends_early`.
  /// The choice of the best model bears as many hostile sites as `rule` does.
  /// After that round, a model of two classes also gets its scorecards.
  void run(Round& round, const Ask& ask, const Aggregator* rule = nullptr, bool ends_early = false,
           const Completion& complete = {}) const;

 private:
  struct Plan {
    std::string split;
    int every;
    std::optional<std::size_t> sites;
    /// The sites that score it, if they are not drawn from those that train.
    std::vector<std::string> named;
    Criterion best;
    /// What its metrics are recorded under. Only a group that is a split has a best model.
    std::string group = split;
  };
  struct Stopping {
    std::string split;
    Criterion metric;
    int patience;
    double min_delta;
    bool against_best;
  };

  /// The sites' answers for one model on one split.
  struct Scores {
    Metrics metrics;
    std::vector<Result> results;

    Standing by(const Criterion& criterion) const { return {criterion, metrics, results}; }
  };
  /// What a split's scores have done to its best model.
  struct Verdict {
    bool is_best = false;
    /// The earlier best model's scores on today's rows, if those differ from the ones that it had.
    std::optional<Scores> rescored;
  };

  /// `plans_` with the sites that are in the round, and one for its external sites.
  std::vector<Plan> plans_for(Round& round) const;
  /// Scores the round's model, or with `best` the best one of that split. Nothing if every site that is asked sits it
  /// out.
  std::optional<Scores> score(Round& round, const Plan& plan, const Ask& ask, const std::string& best = {}) const;
  Verdict choose_best(Round& round, const Plan& plan, const Scores& now, const Ask& ask, const Aggregator* rule) const;
  bool has_stalled(Context& context, const Scores& now, const Verdict& verdict, const Aggregator* rule) const;

  Evaluation(Options& options, Options& splits);

  Scoring scoring_;
  /// The split that early stopping watches comes first.
  std::vector<Plan> plans_;
  std::optional<Stopping> stopping_;
};

}  // namespace muster::controllers
