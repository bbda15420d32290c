#pragma once

#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "site/worker/task_pipeline.hpp"

namespace muster {

/// Runs one job for one site or many, one task at a time. One thread calls add_site and then run; the rest is safe
/// from any once the sites are added.
class Worker {
 public:
  /// `retunes` is how many retunes its components are built with. A task with another number ends the run.
  Worker(Channel& channel, Duration fetch_interval, Log log, int retunes = 0)
      : channel_(channel), fetch_interval_(fetch_interval), log_(std::move(log)), retunes_(retunes) {}

  /// A site whose components cannot be built, or cannot start, leaves the job by itself.
  void add_site(PipelineSetup setup, Catalog& catalog);
  /// Starts each site's run, fetches and answers tasks until the job ends here, and ends each run.
  void run();

  void on_message(const proto::SideMessage& message);
  /// Makes run() return, aborting the current task.
  void stop(const std::string& cause);
  /// Since when an abort or a stop has been waiting for a component to return.
  std::optional<Instant> held_up_since() const;
  /// Fires each site's end events, unless they have fired.
  void end_runs();

 private:
  void fetch_and_answer();
  void process(const Fetched& fetched);
  void abort_tasks(const proto::SideMessage& message);
  void answer_question(const proto::SideMessage& message);

  Channel& channel_;
  const Duration fetch_interval_;
  const Log log_;
  const int retunes_;
  std::map<std::string, std::unique_ptr<TaskPipeline>> sites_;
  std::stop_source stop_;

  mutable std::mutex mutex_;
  TaskPipeline* busy_ = nullptr;
  std::optional<Instant> stopped_at_;
  Duration time_to_end_{};
  /// The latest assignments to be aborted. An abort travels apart from its task, and may get here first.
  std::deque<std::uint64_t> aborted_;
};

}  // namespace muster
