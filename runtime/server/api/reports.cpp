#include "server/api/reports.hpp"

#include <array>

#include <muster/text.hpp>

#include "core/tensor/payload_codec.hpp"
#include "server/results/participation.hpp"
#include "server/results/provenance.hpp"
#include "server/results/record_json.hpp"

namespace muster {
namespace {

/// What a list says of a job.
Json row_json(const JobView& job, const proto::Checkpoint& last) {
  const proto::JobRecord& record = job.record;
  Json tasks = Json::object();
  if (job.run)
    for (const SiteActivity& activity : job.run->broker().activity())
      tasks.emplace(activity.site,
                    Json{{"task", activity.task.name}, {"fetched", activity.fetched}, {"progress", activity.progress}});
  return {{"id", record.id()},
          {"name", record.name()},
          {"state", state_name(record.state())},
          {"round", last.sequence()},
          {"rounds", record.rounds()},
          {"reason", record.reason()},
          {"submitter", record.submitter()},
          {"submitted", format_time(record.submitted_at())},
          {"tasks", tasks}};
}

Json status_json(const JobView& job) {
  const proto::Checkpoint last = job.archive->latest().value_or(proto::Checkpoint());
  std::vector<std::string> warnings = warnings_of(last);
  if (job.stuck)
    warnings.emplace_back(
        "its controller, or another of its components at the server, has not returned since the job was stopped; if it "
        "never does, restart the server");
  Json json = row_json(job, last);
  json.update({{"metrics", metrics_json(last.metrics())},
               {"averaged", averaged_json(last.metrics())},
               {"privacy", privacy_json(job)},
               {"retunes", bundle_of(job.record).retunes_size()},
               {"warnings", warnings}});
  add_shares(json, last);
  return json;
}

Json plugins_json(const proto::Machine& machine) {
  Json json = Json::array();
  for (const proto::PluginBuild& build : machine.plugins()) json.push_back(build_json(build));
  return json;
}

std::string absence(const SiteStatus& site, const proto::Participant& participant) {
  std::string state = standing_of(participant);
  if (state != "valid" && !participant.role().empty()) return state;
  return site.other_protocol != 0 ? describe_protocol(site.other_protocol) : "lost";
}

}  // namespace

Json privacy_json(const JobView& job) {
  Json sites = Json::object();
  for (const auto& [site, spent] :
       job.archive->privacy(is_final(job.record.state()) && job.record.state() != proto::JobRecord::COMPLETED))
    sites[site] = spending_json(spent);
  return sites;
}

std::string state_name(proto::JobRecord::State state) {
  constexpr std::array names{"queued", "running", "paused", "completed", "failed", "aborted"};
  return names.at(state);
}

std::string status_report(const JobView& job) {
  Json json = status_json(job);
  const proto::Checkpoint last = job.archive->latest().value_or(proto::Checkpoint());
  json["absent"] = absent_json(last);
  add_provenance(json, job.record, last);
  return dump(json);
}

std::string watch_report(const JobView& job, std::size_t seen) {
  Json json = status_json(job);
  const proto::Checkpoint last = job.archive->latest().value_or(proto::Checkpoint());
  json["absent"] = absent_json(last);
  if (is_final(job.record.state())) add_provenance(json, job.record, last);
  json["attempts"] = Json::array();
  for (proto::RoundRecord& attempt : job.archive->attempts(seen, 200)) {
    // With thousands of sites, their entries would swamp the reply.
    const auto good = std::ranges::count(attempt.sites(), "ok", &proto::RoundRecord::Site::status);
    attempt.clear_sites();
    Json entry = attempt_json(attempt);
    entry.erase("sites");
    entry["sites_ok"] = good;
    json["attempts"].push_back(std::move(entry));
  }
  return dump(json);
}

std::string rounds_report(const JobView& job, std::size_t seen) {
  Json json = status_json(job);
  const proto::Checkpoint last = job.archive->latest().value_or(proto::Checkpoint());
  json["best"] = best_json(last.best());
  json["tables"] = Json::object();
  for (const auto& file : last.files())
    if (matches_any({"best/*.csv"}, file.path()))
      json["tables"][std::filesystem::path(file.path()).stem()] = job.archive->blobs().open(file.blob()).text();
  json["attempts"] = Json::array();
  for (const proto::RoundRecord& attempt :
       job.archive->attempts(seen, std::clamp(10'000 / (last.members_size() + 1), 1, 1000)))
    json["attempts"].push_back(attempt_json(attempt));
  return dump(json);
}

std::string jobs_report(const std::vector<JobView>& jobs) {
  Json json = Json::array();
  for (const JobView& job : jobs) json.push_back(row_json(job, job.archive->latest().value_or(proto::Checkpoint())));
  return dump(json);
}

std::string sites_report(const Roster& roster, const Admission& admission) {
  const std::vector<SiteStatus> sites = roster.sites();
  Json json = Json::array();
  std::vector<SiteStatus> all = sites;
  // After a restart, a site that is barred or switched off is never heard from.
  const auto names = std::views::transform(sites, &SiteStatus::name);
  const std::set<std::string> heard(names.begin(), names.end());
  for (const proto::Participant& known : admission.all())
    if ((known.role() == "site" || known.role() == "edge") && !heard.contains(known.name()) &&
        roster.sites_of(known.name()) == std::vector{known.name()})
      all.push_back({.name = known.name(),
                     .org = known.org(),
                     .silent_for = roster.uptime(),
                     .is_edge = known.role() == "edge",
                     .via = known.via()});
  for (const SiteStatus& site : all)
    json.push_back({{"name", site.name},
                    {"org", site.org},
                    {"role", site.is_edge ? "edge" : "site"},
                    {"via", site.via},
                    {"server", site.server},
                    {"state", site.online ? "online" : absence(site, admission.find(site.name))},
                    {"version", site.version},
                    {"last_heard_s", site.silent_for.count() / 1000},
                    {"jobs", site.jobs},
                    {"load", site.machine.load()},
                    {"free_memory_bytes", site.machine.free_memory()},
                    {"devices", site.machine.devices()},
                    {"plugins", plugins_json(site.machine)},
                    {"trouble", site.online ? site.machine.trouble() : ""}});
  return dump(json);
}

std::string certificates_report(const std::vector<proto::Participant>& participants) {
  Json json = Json::array();
  for (const proto::Participant& one : participants)
    json.push_back({{"name", one.name()},
                    {"role", one.role()},
                    {"org", one.org()},
                    {"expires", one.role().empty() ? "" : format_time(one.expires())},
                    {"state", standing_of(one)}});
  return dump(json);
}

std::string stats_report(const std::map<std::string, proto::Report::Answer>& answers) {
  Json json = Json::object();
  for (const auto& [site, answer] : answers) {
    Json& entry = json[site] = Json::object();
    try {
      if (!answer.error().empty()) throw Error(answer.error());
      entry = metadata_json(decode_entries(answer.body()));
    } catch (const Error& error) {
      entry["error"] = error.what();
    }
  }
  return dump(json);
}

std::string names_report(const std::vector<std::string>& names) { return dump(names); }

}  // namespace muster
