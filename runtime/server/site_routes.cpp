#include <fstream>

#include "server/call.hpp"
#include "server/result_folder.hpp"

namespace muster::answers {
namespace {

/// For each site and job.
constexpr std::size_t max_log_bytes = std::size_t{64} << 20U;

void keep_log(const JobArchive& archive, const std::string& site, const std::string& text) {
  const std::filesystem::path file = archive.site_log_file(site);
  std::filesystem::create_directories(file.parent_path());
  if (!std::filesystem::exists(file) || std::filesystem::file_size(file) < max_log_bytes)
    std::ofstream(file, std::ios::app) << text;
}

void take_report(const Call& call, const std::string& speaker, const proto::Report& report) {
  call.roster.take_answers(speaker, report);
  if (const auto run = call.scheduler.running(report.job())) run->exchange().report(speaker, report);
  if (report.points().empty() && report.lines().empty()) return;
  std::map<std::string, std::string> logs;
  for (const auto& point : report.points())
    logs[point.site()] += fmt::format("round {}, step {}: {:.200} = {}\n", point.round(), point.step(),
                                      printable(point.name()), point.value());
  for (const auto& line : report.lines()) logs[line.site()] += fmt::format("{:.10000}\n", printable(line.text()));
  // A site's last words can arrive just after the job has ended.
  const auto archive = call.scheduler.view(report.job()).archive;
  const proto::Checkpoint last = archive->latest().value_or(proto::Checkpoint());
  const bool assigned = call.roster.assigned(speaker, report.job());
  for (const auto& [site, text] : logs)
    if (call.roster.speaker_of(site) == speaker &&
        (assigned || std::ranges::binary_search(last.members(), site, {}, &proto::Checkpoint::Member::site)))
      keep_log(*archive, site, text);
}

[[noreturn]] void refuse_stranger(const Call& call) {
  throw Refusal(HttpStatus::forbidden, fmt::format("{} is not part of job {:.64}", call.caller(), call.about().job()));
}

}  // namespace

Outgoing heartbeat(const Call& call) {
  return {call.roster.heartbeat(call.request.peer, call.request.message.parse<proto::Heartbeat>(), call.request.stop)
              .SerializeAsString()};
}

Outgoing bundle(const Call& call) {
  if (!call.roster.assigned(call.caller(), call.about().job())) refuse_stranger(call);
  return submission_of(call.job());
}

Outgoing fetch(const Call& call) {
  const auto request = call.request.message.parse<proto::Fetch>();
  if (const auto run = call.scheduler.running(request.job()))
    return run->exchange().fetch(call.caller(), request, call.request.message, call.request.stop);
  proto::FetchReply reply;
  reply.set_end_run("the job has ended");
  return {reply.SerializeAsString()};
}

Outgoing result(const Call& call) {
  auto message = call.request.message.parse<proto::Result>();
  if (const auto run = call.scheduler.running(message.peer().job()))
    return {run->exchange().receive(call.caller(), std::move(message), call.request.message).SerializeAsString()};
  proto::Receipt receipt;
  receipt.set_verdict(proto::Receipt::REFUSED);
  receipt.set_reason("its job is not running");
  return {receipt.SerializeAsString()};
}

Outgoing hello(const Call& /*call*/) { return {}; }
Outgoing shared_result(const Call& call) { return share_result(call.job(), call.caller()); }

Outgoing inspect(const Call& call) {
  const JobView job = call.job();
  if (!parse_job(job.record.resolved(), job.archive->job_folder(), {}).sites.allows(call.caller()))
    refuse_stranger(call);
  return submission_of(job);
}

Outgoing report(const Call& call) {
  take_report(call, call.caller(), call.request.message.parse<proto::Report>());
  return {};
}

}  // namespace muster::answers
