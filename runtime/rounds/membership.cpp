#include "rounds/membership.hpp"

#include <ranges>

#include <fmt/ranges.h>

#include <muster/text.hpp>

#include "core/job/task_context.hpp"

namespace muster {

void Membership::leave_out_disabled(std::vector<std::string> members) {
  const auto is_enabled = [this](const std::string& site) { return !roster_.disabled(site); };
  if (std::ranges::all_of(members, is_enabled)) return;
  std::erase_if(members, [left = broker_.attendance().left](const std::string& site) { return left.contains(site); });
  const auto disabled = std::ranges::stable_partition(members, is_enabled);
  if (!needs_.shortfall({members.begin(), disabled.begin()}).empty()) return;
  for (const std::string& site : disabled)
    broker_.leave_out(site, site + " was disabled, and the job has gone on without it");
}

std::vector<std::string> Membership::awaited_owners(const std::vector<std::string>& present,
                                                    const Attendance& attendance) const {
  // An edge's rounds lie within one of the job's, which has been approved.
  if (newcomers_ == Newcomers::stay_out) return {};
  std::vector<std::string> members;
  std::vector<std::string> others;
  for (const std::string& site : roster_.consent_to(broker_.job()).awaited) {
    if (!std::ranges::binary_search(present, site) && !attendance.left.contains(site)) others.push_back(site);
    if (std::ranges::binary_search(present, site) && !roster_.lost(site)) members.push_back(site);
  }
  if (!members.empty() || others.empty() || attendance.left.empty() || needs_.shortfall(present).empty())
    return members;
  std::vector<std::string> with_others;
  std::ranges::merge(present, others, std::back_inserter(with_others));
  return needs_.shortfall(with_others).empty() ? others : members;
}

Membership::Roll Membership::call_roll(const Members* committed) {
  // After a restart or a pause, nobody has been announced yet.
  if (committed != nullptr && announced_.empty())
    leave_out_disabled({std::views::keys(*committed).begin(), std::views::keys(*committed).end()});
  const Attendance attendance = broker_.attendance();
  for (const auto& [site, cause] : broker_.take_refusals()) {
    TaskContext context(run_, {.site = site});
    context.set("reason", cause);
    run_.announce(Event::job_refused, context);
  }
  Members members = committed != nullptr ? *committed : Members();
  std::vector<std::string> preparing;
  for (const std::string& agent : attendance.invited) {
    for (const std::string& site : roster_.sites_of(agent)) {
      if (attendance.left.contains(site) || !needs_.allows(site))
        members.erase(site);
      else if (members.contains(site) || newcomers_ == Newcomers::stay_out || roster_.lost(site))
        continue;
      else if (attendance.joined.contains(agent))
        members.try_emplace(site);
      else
        preparing.push_back(site);
    }
  }
  const auto names = std::views::keys(members);
  const std::vector<std::string> present(names.begin(), names.end());
  const std::string shortfall = needs_.shortfall(present);
  if (const auto awaited = awaited_owners(present, attendance); !awaited.empty())
    return {.waiting = "waiting for " + list_names(awaited)};
  // The first round waits for all who were asked, so that it does not depend on whose worker starts fastest.
  if (!preparing.empty() && (committed == nullptr || !shortfall.empty()))
    return {.waiting = "waiting for " + list_names(preparing) + " to prepare the job"};
  if (!shortfall.empty() && attendance.left.empty()) return {.waiting = "waiting for " + shortfall};
  if (!shortfall.empty())
    throw SitesDeclined(fmt::to_string(fmt::join(sentences_of(encode_leaves(attendance.left)), "; ")));

  if (committed == nullptr)
    if (const std::string named = needs_.at_start(attendance.left).shortfall(present); !named.empty())
      return {.waiting = "waiting for " + named};
  std::vector<std::string> added;
  for (const std::string& site : names)
    if (announced_.emplace(site, false).second) added.push_back(site);
  if (!added.empty() && newcomers_ != Newcomers::stay_out) run_.log().info("taking part: {}", list_names(added));
  for (const std::string& site : added) announce(Event::site_joined, site);
  return {std::move(members)};
}

std::map<std::string, std::string> Membership::absent(const Members& members, const Attendance& attendance) const {
  constexpr std::size_t most = 1000;
  std::map<std::string, std::string> reasons;
  if (newcomers_ == Newcomers::stay_out) return reasons;
  std::optional<std::map<std::string, bool>> online;
  const Consent consent = roster_.consent_to(broker_.job());
  for (const std::string& site : roster_.ever_seen(Role::site)) {
    if (members.contains(site) || attendance.left.contains(site)) continue;
    if (!online) online = roster_.available();
    const std::string agent = roster_.agent_of(site);
    reasons[site] = !needs_.allows(site)                    ? "sites.only leaves it out"
                    : consent.rejected.contains(site)       ? consent.rejected.at(site)
                    : consent.awaited.contains(site)        ? "the job had not been approved there"
                    : !online->contains(agent)              ? "it was not connected"
                    : attendance.invited.contains(agent)    ? "it came too late for the round"
                    : newcomers_ == Newcomers::join_a_clone ? "the job is a clone, and keeps to the sites of its origin"
                                                            : "it was busy with other jobs (max_jobs)";
    if (reasons.size() == most) break;
  }
  return reasons;
}

std::set<std::string> Membership::external(const Members& members, const std::set<std::string>& before) const {
  const Attendance attendance = broker_.attendance();
  std::set<std::string> candidates = attendance.external;
  candidates.insert(needs_.external.begin(), needs_.external.end());
  for (const std::string& site : before)
    if (!attendance.joined.contains(roster_.agent_of(site))) candidates.insert(site);
  std::erase_if(candidates, [&](const std::string& site) { return !members.contains(site); });
  return candidates;
}

void Membership::announce(Event event, const std::string& site) {
  TaskContext context(run_, {.site = site});
  run_.announce(event, context);
}

void Membership::announce_changes() {
  const std::uint64_t changes = roster_.changes();
  if (std::exchange(roster_changes_, changes) == changes) return;
  leave_out_disabled({std::views::keys(announced_).begin(), std::views::keys(announced_).end()});
  for (auto& [site, lost] : announced_) {
    if (roster_.lost(site) == lost) continue;
    lost = !lost;
    run_.log().write(lost ? LogLevel::warning : LogLevel::info, site + (lost ? " is lost" : " is back"));
    announce(lost ? Event::site_lost : Event::site_joined, site);
  }
}

bool Membership::leave_out_newcomers(const proto::RoundRecord& failed, const Members& committed) {
  bool any = false;
  for (const auto& site : failed.sites()) {
    if (site.cause().empty() || site.status() == to_string(Status::task_aborted) || committed.contains(site.name()))
      continue;
    broker_.leave_out(site.name(), fmt::format("{} joined late and failed in its first round, so it is left out: {}",
                                               site.name(), site.cause()));
    any = true;
  }
  return any;
}

}  // namespace muster
