#pragma once

#include <atomic>
#include <condition_variable>

#include "site/link.hpp"
#include "site/release/report_release.hpp"
#include "wire/messages.pb.h"

namespace muster {

/// Passes reports to the agent. Progress, points and lines wait for flush(), so that a training loop can report freely.
class Reporter {
 public:
  explicit Reporter(Link& agent) : agent_(agent) {}

  void report(proto::Report report) {
    hide_secrets(report);
    if (report.ready()) ++unanswered_;
    if (!report.points().empty() || !report.lines().empty()) unsettled_ = true;
    if (!report.has_progress() && report.points().empty() && report.lines().empty())
      return agent_.send(report.SerializeAsString());
    std::unique_lock lock(mutex_);
    pending_.MergeFrom(report);
    if (pending_.points_size() < max_points && pending_.lines_size() < max_lines) return;
    // Whoever reports faster than the agent can pass it on has to wait.
    lock.unlock();
    flush();
  }

  void flush() {
    const std::scoped_lock in_order(flushing_);
    std::unique_lock lock(mutex_);
    const std::string bytes = std::exchange(pending_, {}).SerializeAsString();
    lock.unlock();
    if (!bytes.empty()) agent_.send(bytes);
  }

  /// Passes on a task's points and lines. If it `may_wait`, it waits a moment until they have reached the server, since
  /// the task's result may end the job.
  void settle(bool may_wait) {
    if (!unsettled_) return;
    unsettled_ = !may_wait;
    flush();
    if (!may_wait) return;
    proto::Report question;
    question.set_ready(true);
    report(question);
    std::unique_lock lock(mutex_);
    answered_.wait_for(lock, std::chrono::seconds(1), [this] { return unanswered_ <= 0; });
  }

  void take_answer() {
    const std::scoped_lock lock(mutex_);
    --unanswered_;
    answered_.notify_all();
  }

 private:
  static constexpr int max_points = 10'000;
  static constexpr int max_lines = 5000;
  Link& agent_;
  std::mutex mutex_;
  proto::Report pending_;
  std::mutex flushing_;
  std::atomic<bool> unsettled_ = false;
  std::atomic<int> unanswered_ = 0;
  std::condition_variable answered_;
};

}  // namespace muster
