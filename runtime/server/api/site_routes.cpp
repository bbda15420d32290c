#include "server/api/call.hpp"
#include "server/results/result_folder.hpp"

namespace muster::answers {

Outgoing heartbeat(const Call& call) { return call.desk.heartbeat(call.request); }
Outgoing fetch(const Call& call) { return call.desk.fetch(call.request); }
Outgoing result(const Call& call) { return call.desk.result(call.request); }
Outgoing report(const Call& call) { return call.desk.report(call.request); }
Outgoing seats(const Call& call) { return call.desk.seats(call.request); }
Outgoing news(const Call& call) { return call.desk.news(call.request); }
Outgoing hello(const Call& /*call*/) { return {}; }

Outgoing bundle(const Call& call) {
  call.desk.require_part_in(call.request.peer, call.about().job());
  return submission_of(call.job());
}

Outgoing shared_result(const Call& call) {
  const std::string site = call.desk.principal(call.request.peer, call.about().name());
  Outgoing reply = share_result(call.job(), site, call.roster.participant_of(site));
  // Sites ask until the job has ended, and only the answer with the models is worth a line.
  if (reply.blob.size() > 0) call.server.auditor.record(site, "shared-result", "ok", {{"job", call.about().job()}});
  return reply;
}

Outgoing inspect(const Call& call) {
  const std::string site = call.desk.principal(call.request.peer, call.about().name());
  const JobView job = call.job();
  if (!parse_job(job.record.resolved(), job.archive->job_folder(), {}).sites.allows(site))
    throw Refusal(HttpStatus::forbidden, fmt::format("{} is not part of job {}", site, job.record.id()));
  return submission_of(job);
}

}  // namespace muster::answers
