#include "server/reports.hpp"

#include <array>

#include <fmt/chrono.h>
#include <nlohmann/json.hpp>

#include "core/file.hpp"
#include "core/payload_codec.hpp"

namespace muster {
namespace {

using Json = nlohmann::json;

constexpr int result_format = 1;

/// Text from sites and users need not be valid UTF-8, and JSON must be.
std::string dump(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

Json metrics_json(const google::protobuf::RepeatedPtrField<proto::MetricGroup>& groups) {
  Json json = Json::object();
  for (const auto& group : groups)
    for (const auto& metric : group.metrics()) json[group.name()][metric.name()] = metric.value();
  return json;
}

Json requests_json(const proto::RoundRecord::Requests& requests) {
  std::uint64_t refused = 0;
  Json reasons = Json::object();
  for (const auto& [reason, count] : requests.refused()) {
    reasons[reason] = count;
    refused += count;
  }
  return {{"total", requests.accepted() + refused},
          {"accepted", requests.accepted()},
          {"refused", refused},
          {"reasons", reasons}};
}

Json attempt_json(const proto::RoundRecord& attempt) {
  Json sites = Json::object();
  for (const auto& site : attempt.sites()) {
    Json& entry = sites[site.name()] = {{"status", site.status()}, {"samples", site.samples()}};
    if (!site.cause().empty()) entry["cause"] = site.cause();
  }
  return {{"controller", attempt.controller()},
          {"round", attempt.round()},
          {"attempt", attempt.attempt()},
          {"result", attempt.ok() ? "ok" : "failed"},
          {"reason", attempt.reason()},
          {"duration_ms", std::round(attempt.duration_ms() * 100) / 100},
          {"bytes", {{"down", attempt.bytes_down()}, {"up", attempt.bytes_up()}}},
          {"requests",
           {{"join", requests_json(attempt.joins())},
            {"fetch", requests_json(attempt.fetches())},
            {"result", requests_json(attempt.results())}}},
          {"sites", sites},
          {"metrics", metrics_json(attempt.metrics())}};
}

Json status_json(const JobView& job) {
  const proto::JobRecord& record = job.record;
  const proto::Checkpoint last = job.archive->latest().value_or(proto::Checkpoint());
  Json tasks = Json::object();
  if (job.run)
    for (const SiteActivity& activity : job.run->exchange().activity())
      tasks.emplace(activity.site,
                    Json{{"task", activity.task.name}, {"started", activity.fetched}, {"progress", activity.progress}});
  return {{"id", record.id()},
          {"name", record.name()},
          {"state", state_name(record.state())},
          {"round", last.sequence()},
          {"rounds", record.rounds()},
          {"reason", record.reason()},
          {"submitter", record.submitter()},
          {"submitted", fmt::format("{:%FT%TZ}", fmt::gmtime(record.submitted_at()))},
          {"metrics", metrics_json(last.metrics())},
          {"tasks", tasks},
          {"retunes", bundle_of(record).overlays_size()},
          {"warnings", sentences_of(last.departures())}};
}

}  // namespace

std::string state_name(proto::JobRecord::State state) {
  constexpr std::array names{"queued", "running", "paused", "completed", "failed", "aborted"};
  return names.at(state);
}

std::string status_report(const JobView& job) { return dump(status_json(job)); }

std::string watch_report(const JobView& job, std::size_t seen) {
  Json json = status_json(job);
  json["attempts"] = Json::array();
  for (proto::RoundRecord& attempt : job.archive->attempts(seen, 200)) {
    // With thousands of sites, their entries would swamp the reply.
    const auto good = std::ranges::count(attempt.sites(), "ok", &proto::RoundRecord::Site::status);
    attempt.clear_sites();
    Json entry = attempt_json(attempt);
    entry["sites"] = good;
    entry["sequence"] = attempt.sequence();
    json["attempts"].push_back(std::move(entry));
  }
  return dump(json);
}

std::string jobs_report(const std::vector<JobView>& jobs) {
  Json json = Json::array();
  for (const JobView& job : jobs) json.push_back(status_json(job));
  return dump(json);
}

std::string sites_report(const std::vector<SiteStatus>& sites) {
  Json json = Json::array();
  for (const SiteStatus& site : sites)
    json.push_back({{"name", site.name},
                    {"org", site.org},
                    {"state", site.online ? "online" : "lost"},
                    {"version", site.version},
                    {"last_heard_s", site.silent_for.count() / 1000},
                    {"jobs", site.jobs},
                    {"load", site.machine.load()},
                    {"free_memory", site.machine.free_memory()},
                    {"devices", site.machine.devices()}});
  return dump(json);
}

std::string stats_report(const std::map<std::string, proto::Report::Answer>& answers) {
  Json json = Json::object();
  for (const auto& [site, answer] : answers) {
    Json& entry = json[site] = Json::object();
    try {
      if (!answer.error().empty()) throw Error(answer.error());
      for (const auto& [key, value] : decode_entries(answer.body()))
        std::visit([&](const auto& held) { entry[key] = held; }, value);
    } catch (const Error& error) {
      entry["error"] = error.what();
    }
  }
  return dump(json);
}

std::string names_report(const std::vector<std::string>& names) { return dump(names); }

FileSet result_folder(const JobView& job, std::optional<std::int64_t> round) {
  JobArchive::Snapshot snapshot = job.archive->snapshot(round);
  const proto::Checkpoint last = snapshot.checkpoint.value_or(proto::Checkpoint());
  FileSet files = std::move(snapshot.files);

  std::string lines;
  for (const proto::RoundRecord& attempt : job.archive->attempts(0, snapshot.attempts))
    lines += dump(attempt_json(attempt)) + "\n";
  files.add("rounds.jsonl", Bytes::copy_of(lines));
  std::vector<std::string> warnings = sentences_of(last.departures());
  warnings.insert(warnings.end(), snapshot.damage.begin(), snapshot.damage.end());
  const Json summary{{"format", result_format},
                     {"id", job.record.id()},
                     {"name", job.record.name()},
                     {"state", state_name(job.record.state())},
                     {"reason", job.record.reason()},
                     {"rounds", last.sequence()},
                     {"metrics", metrics_json(last.metrics())},
                     {"warnings", warnings}};
  files.add("summary.json", Bytes::copy_of(dump(summary, 2) + "\n"));
  files.add("job.yml", Bytes::copy_of(job.record.resolved()));
  if (std::filesystem::exists(job.archive->log_folder()))
    for (const auto& entry : std::filesystem::recursive_directory_iterator(job.archive->log_folder()))
      if (entry.is_regular_file())
        files.add(entry.path().lexically_relative(job.archive->folder()), unopened_file_bytes(entry.path()));
  return files;
}

}  // namespace muster
