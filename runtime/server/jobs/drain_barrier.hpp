#pragma once

#include <mutex>
#include <set>
#include <string>

namespace muster {

/// Lets a server that is being drained wait until each of its jobs has come to the end of a round. Safe from any
/// thread.
class DrainBarrier {
 public:
  /// With `hold`, no job begins a round once that moment has come.
  void await(std::set<std::string> jobs, bool hold) {
    const std::scoped_lock lock(mutex_);
    awaited_ = std::move(jobs);
    hold_ = hold;
  }

  /// For a job that is between rounds. Returns whether it may begin one.
  bool pass(const std::string& job) {
    const std::scoped_lock lock(mutex_);
    awaited_.erase(job);
    return !hold_ || !awaited_.empty();
  }

  /// Jobs that are no longer `running` are not waited for.
  bool reached(const std::set<std::string>& running) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(awaited_, [&](const std::string& job) { return !running.contains(job); });
    return awaited_.empty();
  }

 private:
  std::mutex mutex_;
  std::set<std::string> awaited_;
  bool hold_ = false;
};

}  // namespace muster
