#pragma once

#include <string>
#include <vector>

#include "criterion.hpp"

namespace muster::controllers {

/// Asks a site to score `model` on a split of its data.
Task evaluation_task(Payload model, const std::string& split);

/// Records the metrics of all results together, labelled as averaged unless each has a tally.
Metrics record_pooled(Round& round, const std::string& group, const std::vector<Result>& results);

/// Records what sites reported as they trained.
void record_training(Round& round, const std::vector<Result>& results);

/// A controller's `evaluate` and `early_stopping`: which splits the model is scored on, and what follows from that.
class Evaluation {
 public:
  /// Hands the task to the sites that `choose` picks.
  using Ask = std::function<Outcome(Task task, const RoundRules::Choice& choose)>;

  explicit Evaluation(Options& options);

  /// `tasks`, and "evaluate" if there is anything to evaluate.
  std::vector<std::string> with_task(std::vector<std::string> tasks) const;
  /// Of the tasks "train" and "evaluate".
  TaskTraits traits_of(const std::string& task) const;

  /// Scores the round's model on each split that is due, records the metrics and keeps the best models. All splits are
  /// due in the last round, also if early stopping makes it so.
  void run(Round& round, const Ask& ask) const;

 private:
  struct Plan {
    std::string split;
    int every;
    std::optional<std::size_t> sites;
    Criterion best;
  };
  struct Stopping {
    std::string split;
    Criterion metric;
    int patience;
    double min_delta;
    bool against_best;
  };

  /// Nothing if every site that is asked sits it out.
  std::optional<Metrics> score(Round& round, const Plan& plan, const Ask& ask) const;
  bool has_stalled(Context& context, const Metrics& metrics) const;

  /// The split that early stopping watches comes first.
  std::vector<Plan> plans_;
  std::optional<Stopping> stopping_;
};

}  // namespace muster::controllers
