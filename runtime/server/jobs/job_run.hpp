#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>

#include "broker/auditor.hpp"
#include "rounds/attempt.hpp"
#include "server/api/counters.hpp"
#include "server/jobs/checkpoints.hpp"
#include "server/jobs/drain_barrier.hpp"
#include "server/jobs/loaded_job.hpp"
#include "store/cluster_store.hpp"

namespace muster {

/// What all jobs of a server share.
struct ServerParts {
  const Kit& kit;
  const ServerConfig& config;
  Roster& roster;
  const Auditor& auditor;
  DrainBarrier& drain_barrier;
  Counters& counters;
  /// Null for a server on its own.
  ClusterStore* cluster;
  std::filesystem::path spool_folder;
  /// Keeps logs off stderr.
  bool quiet = false;
};

/// Runs one job on a thread of its own, from its last checkpoint: it owns the loop over rounds, and it alone commits.
class JobRun {
 public:
  /// Called on the job's thread when the job completes, fails or must be paused, but not when it is stopped.
  using Ended = std::function<void(proto::JobRecord::State state, const std::string& reason)>;

  JobRun(const ServerParts& server, proto::JobRecord record, std::shared_ptr<JobArchive> archive);

  /// Invite the first sites before this, since the job waits for all of them to answer.
  void start(Ended ended);
  /// Drops the open round. Does not wait.
  void stop() { thread_.request_stop(); }
  /// The bundle has one more retune, which applies from the next round or attempt.
  void retune(proto::Bundle bundle);
  bool finished() const { return finished_; }

  const std::string& id() const { return record_.id(); }
  TaskBroker& broker() { return broker_; }
  const Log& log() const { return log_; }
  /// What the job is waiting for, by site name.
  std::string waiting_for() const;

 private:
  /// The job as one bundle describes it. A retune replaces it.
  struct Stage {
    ComponentHost& run;
    const JobSpec& spec;
    Membership membership;
    int retunes;
  };

  void execute(const std::stop_token& stop);
  HostSetup setup(const LoadedJob& job);
  /// Returns false if a retune has come, and the job must go on with new components.
  bool run_controllers(Stage& stage);
  void begin(Stage& stage);
  RoundHost host(Stage& stage, Controller& controller, const JobState& state, std::function<void()> check);
  /// Commits the attempt or records its failure, and throws if the job cannot go on.
  void attempt_round(Stage& stage, Controller& controller);
  /// Throws RoundFailed if the attempt must end.
  void check_round(Stage& stage, const TaskInfo& info, const RoundPolicy& policy, Instant began);
  void handle_failure(Stage& stage, const proto::RoundRecord& record, const RoundPolicy& policy);
  void commit(JobState next, const proto::RoundRecord& record, bool finishes_early, const RoundPolicy& policy);
  /// Waits until the job has its sites.
  Members gather(Stage& stage);
  void check_in(Stage& stage);
  void set_waiting(std::string reason);

  const ServerParts& server_;
  const proto::JobRecord record_;
  const std::shared_ptr<JobArchive> archive_;
  const Log log_;
  TaskBroker broker_;
  std::atomic<bool> finished_ = false;

  // For the job's thread alone.
  std::stop_token stop_;
  std::optional<JobState> committed_;
  TensorEncoder encoder_;
  std::set<std::string> refused_;
  /// Of the open round: the attempts that have failed, and those of them that count against the job.
  int attempts_ = 0;
  int failures_ = 0;

  mutable std::mutex mutex_;
  proto::Bundle bundle_;
  std::string waiting_;
  std::optional<std::string> task_error_;
  std::optional<std::string> system_error_;

  std::jthread thread_;
};

}  // namespace muster
