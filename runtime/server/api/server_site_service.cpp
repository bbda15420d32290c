#include "server/api/server_site_service.hpp"

#include <muster/text.hpp>

#include "server/results/tensorboard.hpp"
#include "wire/keyring.hpp"

namespace muster {

std::shared_ptr<TaskBroker> ServerSiteService::broker(const std::string& job) {
  const auto run = scheduler_.running(job);
  return run ? std::shared_ptr<TaskBroker>(run, &run->broker()) : nullptr;
}

Revocations::Outcome ServerSiteService::revoke(const proto::RevocationList& list) {
  Revocations::Outcome outcome =
      server_.kit.keyring->revocations().add(list, [this](const std::string& id, const proto::Revocation& entry) {
        server_.store.add_revocation(id, entry.SerializeAsString());
      });
  for (const std::string& name : outcome.names) {
    admission_.remember(name);
    // A list that is delivered late can name someone who has another certificate by now.
    if (admission_.find(name).revoked()) server_.roster.expel(name, "is revoked");
  }
  server_.roster.renew_orders();
  server_.roster.wake_heartbeats();
  scheduler_.wake();
  return outcome;
}

void ServerSiteService::learn(const proto::RevocationList& list) {
  const proto::RevocationList own = server_.kit.keyring->revocations().all();
  proto::RevocationList unknown = list;
  google::protobuf::erase_if(*unknown.mutable_entries(), [&](const proto::Revocation& entry) {
    return std::ranges::count(own.entries(), entry.statement(), &proto::Revocation::statement) > 0;
  });
  if (unknown.entries().empty()) return;
  if (const auto names = revoke(unknown).names; !names.empty())
    server_.auditor.record(server_.kit.identity.name, "certificate/learn-revocation", "ok",
                           {{"name", list_names(names, 100)}});
}

void ServerSiteService::take_refusal(const std::string& agent, proto::Report report) {
  const auto run = scheduler_.running(report.job());
  if (!run || report.leaves().empty() || !server_.roster.assigned(agent, report.job())) return;
  const std::string reason = fmt::format(
      "{} cannot run it with retune {} ({:.2000}). Correct that or take it back with another retune (PATH=null takes "
      "out an "
      "option that does not exist), and resume the job. If {} still refuses it then, it leaves the job",
      agent, report.refused_retunes(), report.leaves(0).cause(), agent);
  if (scheduler_.pause_for_retune(report.job(), report.refused_retunes(), reason)) return;
  report.clear_refused_retunes();
  run->broker().report(agent, report);
}

void ServerSiteService::pass_on(const std::string& agent, const proto::Report& report) {
  if (report.refused_retunes() > 0) return take_refusal(agent, report);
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
  archive->require_folder();
  const proto::Checkpoint last = archive->latest().value_or(proto::Checkpoint());
  const bool assigned = server_.roster.assigned(agent, report.job());
  for (const auto& [site, text] : logs) {
    if (server_.roster.agent_of(site) != agent ||
        !(assigned || std::ranges::binary_search(last.members(), site, {}, &proto::Checkpoint::Member::site)))
      continue;
    append_report(archive->site_log_file(site), text);
    append_report(archive->points_folder() / site, events[site]);
  }
}

}  // namespace muster
