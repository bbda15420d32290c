#pragma once

#include "server/gate.hpp"
#include "server/scheduler.hpp"

namespace muster {

/// What a route asks of its caller.
enum class Right {
  take_part,
  view,
  submit,
  /// To stop, change, download or delete a job.
  control,
  /// To disable or enable a site.
  manage_site,
  revoke,
};

/// One request, with all that can answer it.
struct Call {
  const ServerParts& server;
  Scheduler& scheduler;
  Roster& roster;
  Gate& gate;
  Request& request;
  /// For the audit log.
  Metadata& details;

  const std::string& caller() const { return request.peer.name; }
  proto::JobRequest about() const { return request.message.parse<proto::JobRequest>(); }
  JobView job() const { return scheduler.view(about().job()); }
  /// These two throw Refusal. `owner` submitted the job, or is the site, that the right is over.
  std::shared_ptr<JobRun> run() const;
  void require(Right right, const Identity& owner) const;
};

inline Identity owner_of(const JobView& job) { return {job.record.submitter(), job.record.org()}; }
inline Outgoing submission_of(const JobView& job) {
  return {job.record.bundle(), job.archive->submission().open(job.record.contents())};
}

namespace answers {
using Answer = Outgoing(const Call& call);
// For sites.
Answer heartbeat, report, bundle, fetch, result, shared_result, hello, inspect;
// For admins.
Answer sites, disable, enable, certificates, revoke, jobs, submit, status, watch, logs, stats, abort_job, abort_task,
    pause_job, resume_job, retune, download, source, remove_job;
}  // namespace answers

}  // namespace muster
