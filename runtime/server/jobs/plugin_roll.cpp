#include "server/jobs/plugin_roll.hpp"

#include <ranges>

#include <fmt/ranges.h>

#include <muster/text.hpp>

#include "core/plugins/job_plugins.hpp"

namespace muster {
namespace {

using Names = std::vector<std::string>;

/// With no version, only the digest can tell whether two builds are the same.
const std::string& version_key(const proto::PluginBuild& build) {
  return build.version().empty() ? build.sha256() : build.version();
}

std::string version_text(const proto::PluginBuild& build) {
  return build.version().empty() ? fmt::format("the build {:.12}, which has no version", build.sha256())
                                 : build.version();
}

Names holders_of(const proto::Checkpoint::Plugin& record) {
  Names holders(record.sites().begin(), record.sites().end());
  if (record.at_server()) holders.emplace_back("the server");
  return holders;
}

}  // namespace

PluginRoll::PluginRoll(LoadedJob& job, std::string id, TaskBroker& broker, const Roster& roster, const Auditor& auditor,
                       std::string server)
    : job_(job),
      id_(std::move(id)),
      broker_(broker),
      roster_(roster),
      auditor_(auditor),
      server_(std::move(server)),
      sites_have_plugins_(!job.check.deferred.empty() ||
                          std::ranges::any_of(types_in(job.spec.site), [&](const std::string& type) {
                            return job.catalog.plugin_of(type) != nullptr;
                          })) {}

std::vector<PluginRoll::Record> PluginRoll::in_use(const Members& members) const {
  std::map<std::string, Record> by_build;
  const auto record_of = [&](const proto::PluginBuild& build) -> Record& {
    Record& record = by_build[build.SerializeAsString()];
    *record.mutable_build() = build;
    return record;
  };
  for (const proto::PluginBuild& build : job_.builds) record_of(build).set_at_server(true);
  for (const auto& [agent, uses] : uses_.by_agent) {
    for (const proto::PluginUse& use : uses) {
      Names sites = use.sites().empty() ? roster_.sites_of(agent) : Names(use.sites().begin(), use.sites().end());
      std::erase_if(
          sites, [&](const std::string& site) { return !members.contains(site) || roster_.agent_of(site) != agent; });
      for (const proto::PluginBuild& build : use.builds())
        if (!sites.empty()) record_of(build).mutable_sites()->Add(sites.begin(), sites.end());
    }
  }
  std::vector<Record> records;
  for (auto& [key, record] : by_build) {
    std::ranges::sort(*record.mutable_sites());
    records.push_back(std::move(record));
  }
  return records;
}

bool PluginRoll::must_agree(const proto::PluginBuild& build) const {
  return !build.own() && !job_.spec.plugins.contains(build.name());
}

void PluginRoll::require_agreement(const std::vector<Record>& builds) const {
  std::map<std::string, std::map<std::string, Names>> holders;
  for (const Record& record : builds)
    if (must_agree(record.build()))
      std::ranges::copy(holders_of(record),
                        std::back_inserter(holders[record.build().name()][version_text(record.build())]));
  for (const auto& [plugin, by_version] : holders) {
    if (by_version.size() == 1) continue;
    // The odd ones come first.
    std::vector<std::pair<std::string, Names>> groups(by_version.begin(), by_version.end());
    std::ranges::stable_sort(groups, {}, [](const auto& group) { return group.second.size(); });
    Names clauses;
    for (const auto& [version, names] : std::views::take(groups, 8))
      clauses.push_back(fmt::format("{} {} {}", list_names(names), names.size() == 1 ? "has" : "have", version));
    throw SitesDeclined(
        fmt::format("the plugin {0} is not the same everywhere: {1}. Install one version, or say in job.yml which may "
                    "be mixed, as in "
                    "plugins: {{{0}: any}}",
                    plugin, fmt::join(clauses, "; ")));
  }
}

bool PluginRoll::leave_out_others(Record& now, const JobState& state) {
  const auto& stored = state.stored.plugins();
  const auto first = std::ranges::find_if(stored, [&](const Record& record) {
    return !record.build().own() && record.build().name() == now.build().name();
  });
  if (!must_agree(now.build()) || first == stored.end() || version_key(first->build()) == version_key(now.build()))
    return false;
  for (const std::string& site : now.sites())
    broker_.leave_out(site, fmt::format("{} is left out: of the plugin {} it has {}, and the job runs {}", site,
                                        now.build().name(), version_text(now.build()), version_text(first->build())));
  // One that was in the job before may have run a task with this build already, so that stays on record.
  const bool any = !now.sites().empty();
  google::protobuf::erase_if(*now.mutable_sites(),
                             [&](std::string_view site) { return !state.members.contains(std::string(site)); });
  return any;
}

void PluginRoll::record(const Record& now, JobState& state) const {
  constexpr int most_records = 1000;
  auto& stored = *state.stored.mutable_plugins();
  const auto is_same = [&](const Record& record) {
    return record.build().SerializeAsString() == now.build().SerializeAsString();
  };
  auto known = std::ranges::find_if(stored, is_same);
  if (known == stored.end()) {
    if (holders_of(now).empty() || stored.size() == most_records) return;
    for (const Record& other : stored)
      if (!other.build().own() && !now.build().own() && other.build().name() == now.build().name() &&
          other.build().sha256() != now.build().sha256())
        state.add_warning(
            fmt::format("the job has run more than one build of the plugin {}; summary.json says which ran where",
                        now.build().name()));
    *stored.Add()->mutable_build() = now.build();
    known = std::prev(stored.end());
    known->set_first_round(state.stored.sequence() + 1);
  }
  Record added;
  std::ranges::set_difference(now.sites(), known->sites(),
                              google::protobuf::RepeatedFieldBackInserter(added.mutable_sites()));
  added.set_at_server(now.at_server() && !known->at_server());
  if (holders_of(added).empty()) return;
  known->MergeFrom(added);
  std::ranges::sort(*known->mutable_sites());
  auditor_.record(server_, "job/plugin", "ok",
                  {{"job", id_}, {"plugin", audit_text({now.build()})}, {"at", list_names(holders_of(added), 1000)}});
}

std::string PluginRoll::check(const Members& members, JobState& state) {
  if (auto news = broker_.plugins(uses_.version)) {
    uses_ = std::move(*news);
    checked_.reset();
  }
  if (uses_.by_agent.empty() && job_.builds.empty() && !sites_have_plugins_) return "";
  const auto names = std::views::keys(members);
  if (checked_ && std::ranges::equal(*checked_, names)) return "";

  const bool is_first = state.stored.plugins().empty();
  // A clone has its sites before any of them has prepared it.
  if (is_first && sites_have_plugins_) {
    Names preparing;
    const Attendance attendance = broker_.attendance();
    std::ranges::copy_if(names, std::back_inserter(preparing), [&](const std::string& site) {
      return !attendance.joined.contains(roster_.agent_of(site)) && !roster_.lost(site);
    });
    if (!preparing.empty()) return "waiting for " + list_names(preparing) + " to prepare the job";
    uses_ = broker_.plugins().value_or(uses_);
  }
  std::vector<Record> builds = in_use(members);
  if (is_first) require_agreement(builds);
  bool left_out = false;
  for (Record& now : builds) {
    left_out = leave_out_others(now, state) || left_out;
    record(now, state);
  }
  if (left_out) return "leaving out a site that has another version of a plugin";
  checked_.emplace(names.begin(), names.end());
  return "";
}

}  // namespace muster
