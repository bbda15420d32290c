#pragma once

#include <future>
#include <optional>
#include <thread>

#include <muster/process.hpp>

#include "core/base/file.hpp"

namespace muster {

/// A worker that an agent has started: a process, or with no `command` a thread of the agent's own.
class WorkerHandle {
 public:
  /// `socket` is the worker's end of its link.
  WorkerHandle(const std::vector<std::string>& command, Descriptor socket);

  /// As by SIGSTOP, and not by a debugger. Such a worker cannot enforce `abort_grace` on itself.
  bool is_stopped() const;
  bool ends_within(Duration time);
  /// Kills a process that is still running after `time`. A thread can only be waited for.
  ExitStatus end(Duration time);

 private:
  std::optional<Process> process_;
  std::future<void> thread_;
};

}  // namespace muster
