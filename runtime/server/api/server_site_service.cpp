#include "server/api/server_site_service.hpp"

#include "server/results/tensorboard.hpp"

namespace muster {

std::shared_ptr<TaskBroker> ServerSiteService::broker(const std::string& job) {
  const auto run = scheduler_.running(job);
  return run ? std::shared_ptr<TaskBroker>(run, &run->broker()) : nullptr;
}

void ServerSiteService::pass_on(const std::string& agent, const proto::Report& report) {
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
