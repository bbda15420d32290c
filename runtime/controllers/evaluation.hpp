#pragma once

#include <string>
#include <vector>

#include <muster/plugin.hpp>

namespace muster::controllers {

/// Asks a site to score `model` on a split of its data.
Task evaluation_task(Payload model, const std::string& split);

/// A controller's `evaluate` option: which splits the model is scored on, and how often.
class Evaluation {
 public:
  explicit Evaluation(Options& options);

  /// `tasks`, and "evaluate" if there is anything to evaluate.
  std::vector<std::string> with_task(std::vector<std::string> tasks) const;
  /// Scores the round's model on each split that is due, and records the pooled metrics. All are due in the last round.
  void run(Round& round, const std::function<Outcome(Task)>& ask) const;

 private:
  struct Schedule {
    std::string split;
    int every;
  };
  std::vector<Schedule> schedules_;
};

}  // namespace muster::controllers
