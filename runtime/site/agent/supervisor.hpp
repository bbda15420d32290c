#pragma once

#include <atomic>
#include <thread>

#include <muster/process.hpp>

#include "client/client.hpp"
#include "core/base/audit.hpp"
#include "site/agent/agent.hpp"
#include "site/agent/job_slots.hpp"
#include "site/link.hpp"
#include "site/mailbox.hpp"
#include "site/release/report_release.hpp"
#include "site/site_config.hpp"
#include "wire/bundle.hpp"
#include "wire/messages.pb.h"

namespace muster {

/// Sees one job through at a site, on a thread of its own: fetches it, checks it against the site's policy, and keeps
/// a worker process running until it is stopped. It never loads the job's code, and never waits on the worker.
class Supervisor {
 public:
  Supervisor(const AgentSetup& agent, std::string job, JobSlots& slots, const AuditLog& audit, Log log);

  const std::string& id() const { return job_; }
  /// Queues a side message for the worker.
  void tell(const proto::SideMessage& message) { mail_.put(message); }
  /// Ends the worker's run. Does not wait.
  void stop() { thread_.request_stop(); }
  /// The same for an agent that is stopping, and cannot give the components more than `abort_grace`.
  void hurry() {
    hurried_ = true;
    stop();
  }
  bool stopping() const { return thread_.get_stop_token().stop_requested(); }
  bool finished() const { return finished_; }

 private:
  /// How one worker process ended.
  struct WorkerEnd {
    ExitStatus exit;
    bool ready = false;
    bool ignored_abort = false;
    bool frozen = false;
    std::string machine_fault;
    std::optional<proto::Report> leave;
    bool left_before_ready = false;
    std::optional<int> needs_retunes;
    /// Why it could not start, if one of the site's installed plugins must be built again.
    std::string outdated_plugin;
  };

  void supervise(const std::stop_token& stop);
  /// Fetches the job into `folder`, if its signatures hold and the policy takes it.
  OpenedBundle fetch_job(const SiteConfig& config, std::optional<int> retunes, const std::filesystem::path& folder,
                         const std::stop_token& stop);
  /// Holds the signer of each retune against the policy, and audits those after the first `known`.
  void check_retunes(const OpenedBundle& bundle, const SitePolicy& policy, int known) const;
  /// With the first `retunes` retunes, or all. Throws Error with the reason to refuse the job.
  proto::WorkerSetup admit(std::optional<int> retunes, const std::stop_token& stop);
  proto::WorkerSetup worker_setup() const;
  /// The agent loads no plugin, so a worker tells the site's handlers, if the job has never run here.
  void tell_handlers(const std::string& reason);
  /// Returns the report of why the site leaves the job, or nothing if it was stopped.
  std::optional<proto::Report> keep_working(const std::stop_token& stop);
  /// The same, until the site's owner has it leave the job, or their approval lapses.
  std::optional<proto::Report> work_until_left(const std::stop_token& stop);
  /// Runs a worker once the site's owner allows the job as it was last fetched. If they reject it, that is as if a
  /// worker had refused it.
  WorkerEnd run_if_approved(const proto::WorkerSetup& setup, const std::stop_token& stop);
  WorkerEnd run_worker(const proto::WorkerSetup& setup, const std::stop_token& stop);

  /// Holds how many retunes the job had when a worker was last ready here.
  std::filesystem::path ready_file() const { return agent_.workspace / "jobs" / job_ / "ready"; }
  std::optional<int> retunes_when_ready() const;
  /// Tells the server that the site waits for a plugin to be built again, and lets some time pass.
  void await_rebuild(const std::string& cause, bool is_news, const std::stop_token& stop);
  /// Tries once, or if `insist` until it succeeds or is stopped.
  void report(proto::Report report, bool insist, const std::stop_token& stop);

  const AgentSetup& agent_;
  const std::string job_;
  const AuditLog& audit_;
  const Log log_;
  ReportRelease reports_;
  std::optional<Client> client_;
  /// As it was last fetched. Empty until a signature has held.
  OpenedBundle signed_;
  bool needs_approval_ = false;
  Duration grace_ = std::chrono::seconds(10);
  Duration fetch_interval_ = std::chrono::seconds(5);

  Mailbox mail_;
  std::atomic<bool> finished_ = false;
  std::atomic<bool> hurried_ = false;
  std::jthread thread_;
};

}  // namespace muster
