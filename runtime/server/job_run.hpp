#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>

#include "server/loaded_job.hpp"
#include "server/open_round.hpp"

namespace muster {

/// What all jobs of a server share.
struct ServerParts {
  const Kit& kit;
  const CodePolicy& code;
  Roster& roster;
  std::filesystem::path spool_folder;
  /// Keeps logs off stderr.
  bool quiet = false;
};

/// Runs one job on a thread of its own, from its last checkpoint: it owns the loop over rounds, and it alone commits.
class JobRun {
 public:
  /// Called on the job's thread when the job completes or fails, but not when it is stopped.
  using Ended = std::function<void(proto::JobRecord::State state, const std::string& reason)>;

  JobRun(const ServerParts& server, proto::JobRecord record, std::shared_ptr<JobArchive> archive);

  /// Invite the first sites before this, since the job waits for all of them to answer.
  void start(Ended ended);
  /// Drops the open round. Does not wait.
  void stop() { thread_.request_stop(); }
  bool finished() const { return finished_; }

  const std::string& id() const { return record_.id(); }
  Exchange& exchange() { return exchange_; }
  const Log& log() const { return log_; }
  /// What the job is waiting for, by site name.
  std::string waiting_for() const;

 private:
  void execute(const std::stop_token& stop);
  RunSetup setup(const LoadedJob& job);
  void begin(Run& run, const JobSpec& spec);
  void run_round(Run& run, Controller& controller, const JobSpec& spec);
  /// Commits the attempt, or records its failure.
  proto::RoundRecord attempt_round(Run& run, Controller& controller, const JobSpec& spec, int attempt);
  /// A site that the job did without until now must not be able to fail it. Returns whether any had tried to.
  bool dismiss_newcomers(const proto::RoundRecord& failed);
  /// Waits until the job has its sites, and returns them with the versions of their state.
  std::map<std::string, std::string> gather(Run& run, const SiteNeeds& needs);
  void check_in(Run& run);
  void announce_sites(Run& run, const std::map<std::string, std::string>& members);
  void set_waiting(std::string reason);

  const ServerParts& server_;
  const proto::JobRecord record_;
  const std::shared_ptr<JobArchive> archive_;
  const Log log_;
  Exchange exchange_;
  std::atomic<bool> finished_ = false;

  // For the job's thread alone.
  std::stop_token stop_;
  std::optional<JobState> committed_;
  TensorEncoder encoder_;
  std::set<std::string> refused_;
  /// The job's sites, each with whether the last event about it said that it is lost.
  std::map<std::string, bool> announced_;
  std::uint64_t roster_changes_ = 0;

  mutable std::mutex mutex_;
  std::string waiting_;
  std::optional<std::string> task_error_;
  std::optional<std::string> system_error_;

  std::jthread thread_;
};

}  // namespace muster
