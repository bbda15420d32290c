#include "server/api/call.hpp"
#include "server/jobs/loaded_job.hpp"
#include "server/results/result_folder.hpp"

namespace muster::answers {

namespace {

Outgoing submission_for_sites(const Call& call) {
  return call.server.shelf.serve("sites", call.about(), [&] {
    const JobView job = call.job();
    return submission_of(job, {job.record.server_files().begin(), job.record.server_files().end()});
  });
}

}  // namespace

Outgoing revocations(const Call& call) { return call.site_service.revocations(call.request); }
Outgoing heartbeat(const Call& call) { return call.site_service.heartbeat(call.request); }
Outgoing fetch(const Call& call) { return call.site_service.fetch(call.request); }
Outgoing result(const Call& call) { return call.site_service.result(call.request); }
Outgoing more_tensors(const Call& call) { return call.site_service.more_tensors(call.request); }
Outgoing report(const Call& call) { return call.site_service.report(call.request); }
Outgoing assignments(const Call& call) { return call.site_service.assignments(call.request); }
Outgoing news(const Call& call) { return call.site_service.news(call.request); }
Outgoing other_protocol(const Call& call) { return call.site_service.other_protocol(call.request); }
Outgoing hello(const Call& /*call*/) { return {}; }

Outgoing bundle(const Call& call) {
  call.site_service.require_part_in(call.request.peer, call.about().job());
  return submission_for_sites(call);
}

Outgoing shared_result(const Call& call) {
  const std::string site = call.site_service.principal(call.request.peer, call.about().name());
  return call.server.shelf.serve("result of " + site, call.about(), [&] {
    call.server.store.require_folder();
    FileOffer offer = share_result(call.job(), site, call.roster.participant_of(site));
    // Sites ask until the job has ended, and only the answer with the models is worth a line.
    if (!offer.files.list.files().empty() && !call.about().has_file())
      call.server.auditor.record(site, "shared-result", "ok", {{"job", call.about().job()}});
    return offer;
  });
}

Outgoing inspect(const Call& call) {
  const std::string site = call.site_service.principal(call.request.peer, call.about().name());
  const JobView job = call.job();
  if (!parse_job(job.record.resolved(), job.archive->job_folder(), {}).sites.allows(site))
    throw Refusal(HttpStatus::forbidden, fmt::format("{} is not part of job {}", site, job.record.id()));
  return submission_for_sites(call);
}

}  // namespace muster::answers
