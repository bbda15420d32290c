#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>

#include "broker/auditor.hpp"
#include "broker/file_shelf.hpp"
#include "server/api/counters.hpp"
#include "server/jobs/arriving_jobs.hpp"
#include "server/jobs/drain_barrier.hpp"
#include "server/jobs/loaded_job.hpp"
#include "server/jobs/stored_rounds.hpp"
#include "server/reserve.hpp"
#include "store/cluster_store.hpp"

namespace muster {

/// What all jobs of a server share.
struct ServerParts {
  const Kit& kit;
  const ServerConfig& config;
  Store& store;
  Roster& roster;
  const Auditor& auditor;
  DrainBarrier& drain_barrier;
  Counters& counters;
  Reserve& reserve;
  FileShelf& shelf;
  ArrivingJobs& arriving;
  /// Null for a server on its own.
  ClusterStore* cluster;
  /// This server's own, also in a cluster.
  std::filesystem::path workspace;
  std::filesystem::path spool_folder;
  Log log;
  /// Keeps logs off stderr.
  bool quiet = false;
};

/// Runs one job on a thread of its own: it loads the job, builds its components, and builds them again at each retune.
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
  std::string waiting_for() const { return signals_.waiting_for(); }

 private:
  /// Goes on from the last commit after each fault of this machine, for up to a day in a row.
  void execute_through_faults(const std::stop_token& stop);
  /// A folder that goes away in the middle of a write causes all kinds of errors. This makes each a MachineFault.
  void execute_in_place(const std::stop_token& stop);
  void execute(const std::stop_token& stop);
  std::int64_t position() const { return archive_->latest().value_or(proto::Checkpoint()).sequence(); }
  HostSetup setup(const LoadedJob& job, const std::stop_token& stop);
  proto::Bundle bundle() const;
  int retunes() const;
  /// Whether the job was submitted to an earlier release.
  bool predates() const;

  const ServerParts& server_;
  const proto::JobRecord record_;
  const std::shared_ptr<JobArchive> archive_;
  const Log log_;
  TaskBroker broker_;
  RoundSignals signals_;
  std::atomic<bool> finished_ = false;

  mutable std::mutex mutex_;
  proto::Bundle bundle_;

  std::jthread thread_;
};

}  // namespace muster
