#pragma once

#include <mutex>

#include "broker/task_broker.hpp"

namespace muster {

/// What passes between a round loop and other threads, apart from tasks and results: the fatal errors that components
/// raise, and what the job waits for. Safe from any thread.
class RoundSignals {
 public:
  RoundSignals(TaskBroker& broker, const Roster& roster) : broker_(broker), roster_(roster) {}

  // Of several causes, the first is kept.
  void raise_task_error(const std::string& cause) { raise(task_error_, cause); }
  void raise_system_error(const std::string& cause) { raise(system_error_, cause); }
  /// A task error fails one attempt, so it is given out once.
  std::optional<std::string> take_task_error();
  std::optional<std::string> system_error() const;

  /// What to show while no task is open. Empty for nothing.
  void set_waiting(std::string reason);
  /// As in: waiting for site-2 to finish task "fit" in round 3.
  std::string waiting_for() const;

 private:
  void raise(std::optional<std::string>& error, const std::string& cause);

  TaskBroker& broker_;
  const Roster& roster_;
  mutable std::mutex mutex_;
  std::string waiting_;
  std::optional<std::string> task_error_;
  std::optional<std::string> system_error_;
};

}  // namespace muster
