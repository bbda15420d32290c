#include "server/call.hpp"
#include "server/result_folder.hpp"
#include "server/tensorboard.hpp"

namespace muster {

std::shared_ptr<Exchange> ServerDesk::exchange(const std::string& job) {
  const auto run = scheduler_.running(job);
  return run ? std::shared_ptr<Exchange>(run, &run->exchange()) : nullptr;
}

void ServerDesk::pass_on(const std::string& speaker, const proto::Report& report) {
  if (report.points().empty() && report.lines().empty()) return;
  std::map<std::string, std::string> logs;
  std::map<std::string, std::string> events;
  for (const auto& point : report.points()) {
    logs[point.site()] += fmt::format("round {}, step {}: {:.200} = {}\n", point.round(), point.step(),
                                      printable(point.name()), point.value());
    events[point.site()] += point_event(point.name(), point.value(), point.step());
  }
  for (const auto& line : report.lines()) logs[line.site()] += fmt::format("{:.10000}\n", printable(line.text()));
  // A site's last words can arrive just after the job has ended.
  const auto archive = scheduler_.archive(report.job());
  if (!archive) return;
  const proto::Checkpoint last = archive->latest().value_or(proto::Checkpoint());
  const bool assigned = server_.roster.assigned(speaker, report.job());
  for (const auto& [site, text] : logs) {
    if (server_.roster.speaker_of(site) != speaker ||
        !(assigned || std::ranges::binary_search(last.members(), site, {}, &proto::Checkpoint::Member::site)))
      continue;
    append_report(archive->site_log_file(site), text);
    append_report(archive->points_folder() / site, events[site]);
  }
}

namespace answers {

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
  return share_result(call.job(), site, call.roster.participant_of(site));
}

Outgoing inspect(const Call& call) {
  const std::string site = call.desk.principal(call.request.peer, call.about().name());
  const JobView job = call.job();
  if (!parse_job(job.record.resolved(), job.archive->job_folder(), {}).sites.allows(site))
    throw Refusal(HttpStatus::forbidden, fmt::format("{} is not part of job {}", site, job.record.id()));
  return submission_of(job);
}

}  // namespace answers
}  // namespace muster
