#pragma once

#include <optional>
#include <string>

#include <muster/context.hpp>

namespace muster {

/// How a learning rate changes from round to round.
class Schedule {
 public:
  /// Reads the section `schedule`.
  explicit Schedule(Options& parent);
  /// The rate for the task's round, where `start` is that of round 1 without warm-up.
  double rate(double start, const TaskInfo& task) const;

 private:
  std::string type_;
  std::optional<int> over_;
  double end_ = 0;
  double power_ = 1;
  double gamma_ = 1;
  int warmup_ = 0;
};

}  // namespace muster
