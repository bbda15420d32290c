#pragma once

#include "broker/site_service.hpp"
#include "server/api/server_site_service.hpp"
#include "server/scheduler/scheduler.hpp"

namespace muster {

/// What a route asks of its caller.
enum class Right {
  /// Any certificate of the project has it, even one that is revoked.
  none_needed,
  take_part,
  /// To act for the sites below an edge.
  relay,
  /// To pass on the requests of others.
  serve,
  view,
  submit,
  /// To stop, change, download or delete a job.
  control,
  /// To disable or enable a site.
  manage_site,
  /// To revoke a certificate or drain a server.
  manage_project,
};

/// One request, with all that can answer it.
struct Call {
  const ServerParts& server;
  Scheduler& scheduler;
  Roster& roster;
  Admission& admission;
  ServerSiteService& site_service;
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
/// The signed job, and its files but for those that are `withheld`.
inline FileOffer submission_of(const JobView& job, const std::set<std::string>& withheld = {}) {
  job.archive->require_folder();
  proto::Bundle bundle = bundle_of(job.record);
  FileSet files = sent_files(bundle, job.archive->submission().open(job.record.contents()), withheld);
  return {bundle.SerializeAsString(), std::move(files)};
}

namespace answers {
using Answer = Outgoing(const Call& call);
// For sites and edges.
Answer heartbeat, report, bundle, fetch, more_tensors, result, shared_result, hello, inspect, assignments, news,
    other_protocol, revocations;
// For the other servers of a cluster.
Answer tensors;
// For admins.
Answer servers, drain, rounds, sites, disable, enable, certificates, revoke, jobs, submit, status, watch, logs, stats,
    abort_job, abort_task, pause_job, resume_job, retune, download, source, remove_job;
}  // namespace answers

}  // namespace muster
