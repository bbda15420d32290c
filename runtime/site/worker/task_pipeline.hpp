#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "client/channel.hpp"
#include "core/base/audit.hpp"
#include "core/base/clock.hpp"
#include "core/job/task_context.hpp"
#include "site/release/result_release.hpp"
#include "site/worker/dataset_watch.hpp"
#include "site/worker/state_folder.hpp"

namespace muster {

struct PipelineSetup {
  /// Its abort token, and its hooks but for `sign`, are the pipeline's to fill in.
  HostSetup run;
  std::filesystem::path state_folder;
  /// A simulated site, one of thousands, neither logs each task nor keeps results to answer a repeated one.
  bool simulated = false;
  ReleaseSetup release;
};

/// One site's run of one job: takes each task through its filters and its executor, and sends the result.
/// One thread calls start and process. The rest is safe from any.
class TaskPipeline {
 public:
  /// Builds the site's components. Throws InputError.
  TaskPipeline(PipelineSetup setup, Catalog& catalog, Channel& channel);

  /// Fires the start events. If one fails, the site leaves the job.
  void start();
  /// See Executor::time_to_end.
  Duration time_to_end() const;
  /// Answers the task, with a failure if need be, unless `stop` is requested first. `aborted_early` says whether an
  /// abort has overtaken the task on its way here.
  void process(const Fetched& fetched, const std::function<bool()>& aborted_early, const std::stop_token& stop);
  /// Triggers the run's abort signal, and aborts the current task.
  void interrupt(const std::string& cause);
  /// Fires the end events, once.
  void end() { run_.end(); }

  /// Aborts the current task, if there is one and it is `among` these assignments, or none is given.
  void abort_task(const std::string& cause, const std::set<std::uint64_t>& among = {});
  /// When the current task was aborted, if it has been and is still running.
  std::optional<Instant> aborted_since() const;
  /// Why this site takes no further task, if it does not.
  std::optional<std::string> leave_cause() const;
  /// Adds the site's answer to a question of the server's: for its stats, or on a plugin's topic.
  void answer(const proto::SideMessage& question, proto::Report& report);

 private:
  struct Current {
    std::uint64_t assignment = 0;
    TaskInfo info;
    std::stop_source abort;
    std::string abort_cause;
    std::optional<Instant> aborted_at;
    /// Its result is settled, so it can no longer be aborted.
    bool sending = false;
    double progress = 0;
  };
  HostSetup with_hooks(HostSetup setup);
  void open(const proto::Task& task);
  /// Leaves the job if the exception being handled calls for that.
  void leave_if_fatal();
  /// Runs the steps of a task, setting `step` to the status that a failure of each one gets.
  Parcel run_steps(const Fetched& fetched, Payload& received, TaskContext& context, Status& step);
  /// The task's result: from this worker's cache, from those that the ledger has kept, or else by running the task.
  Parcel obtain(const proto::Task& task, Executor& executor, TaskContext& context, Status& step);

  Parcel execute(const proto::Task& task, Executor& executor, TaskContext& context, Status& step);
  /// Ends the time in which the task can be aborted, and returns the cause if it was.
  std::optional<std::string> seal();
  void throw_if_aborted() const;
  void fatal_task_error(const std::string& cause);
  /// Returns false if the site has left already.
  bool leave(const std::string& cause, bool by_policy = false);
  void fatal_system_error(const std::string& cause);
  void report_leave_cause();
  void report_progress(double fraction);
  TaskInfo current_task() const;
  Metadata stats() const;

  const std::string site_;
  const std::string job_;
  Channel& channel_;
  const StateFolder state_;
  const bool simulated_;

  std::stop_source run_abort_;

  /// Held while `abort_task` fires, so that the task's result waits for it. A listener may raise a fatal error.
  std::recursive_mutex aborting_;
  mutable std::mutex mutex_;
  std::optional<Current> current_;
  std::optional<std::string> leave_cause_;
  bool left_by_policy_ = false;
  std::int64_t tasks_done_ = 0;

  Instant next_log_line_;
  std::pair<int, int> round_{-1, 0};
  /// This round's good results, by task key and the state that they started from.
  std::map<std::pair<std::string, std::string>, Parcel> cache_;
  ComponentHost run_;
  DatasetWatch datasets_;
  ResultRelease release_;
};

}  // namespace muster
