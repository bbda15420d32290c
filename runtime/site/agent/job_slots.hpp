#pragma once

#include <condition_variable>
#include <mutex>
#include <set>
#include <stop_token>
#include <string>

namespace muster {

/// Keeps a site to its `max_jobs`, counting workers that are still ending, and to one worker for each job.
class JobSlots {
 public:
  explicit JobSlots(std::size_t count) : count_(count) {}

  /// False if `stop` is requested first.
  bool acquire(const std::string& job, const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    return freed_.wait(lock, stop, [&] { return held_.size() < count_ && !held_.contains(job); }) &&
           held_.insert(job).second;
  }

  void release(const std::string& job) {
    const std::scoped_lock lock(mutex_);
    held_.erase(job);
    freed_.notify_all();
  }

 private:
  const std::size_t count_;
  std::mutex mutex_;
  std::condition_variable_any freed_;
  std::set<std::string> held_;
};

}  // namespace muster
