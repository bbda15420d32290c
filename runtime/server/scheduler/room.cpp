#include "server/scheduler/room.hpp"

#include <fmt/format.h>

#include <muster/text.hpp>

namespace muster {

std::vector<std::string> Room::agents_for(const SiteNeeds& needs, const Consent& consent) const {
  std::vector<std::string> agents;
  for (const auto& [agent, places] : places_)
    if (places.online && places.free > 0 && !consent.lacks(agent) &&
        std::ranges::any_of(roster_.sites_of(agent), std::bind_front(&SiteNeeds::allows, &needs)))
      agents.push_back(agent);
  return agents;
}

void Room::take(const std::string& agent) {
  if (const auto found = places_.find(agent); found != places_.end() && found->second.free > 0) --found->second.free;
}

bool Room::has_place(const std::string& site) const {
  const auto found = places_.find(roster_.agent_of(site));
  return found == places_.end() || found->second.free > 0;
}

void Room::hold(const std::vector<std::string>& sites) {
  std::set<std::string> agents;
  for (const std::string& site : sites)
    if (has_place(site)) agents.insert(roster_.agent_of(site));
  for (const std::string& agent : agents) take(agent);
  held_.merge(agents);
}

std::string Room::describe_busy(const std::vector<std::string>& sites) const {
  std::vector<std::string> busy;
  std::vector<std::string> held;
  for (const std::string& site : sites) (held_.contains(roster_.agent_of(site)) ? held : busy).push_back(site);
  return (busy.empty() ? "" : "; busy with other jobs (max_jobs): " + list_names(busy)) +
         (held.empty() ? "" : "; held for an earlier job: " + list_names(held));
}

std::vector<std::string> Room::online_for(const SiteNeeds& needs) const {
  std::vector<std::string> online;
  for (const auto& [agent, places] : places_)
    if (places.online)
      std::ranges::copy_if(roster_.sites_of(agent), std::back_inserter(online),
                           std::bind_front(&SiteNeeds::allows, &needs));
  std::ranges::sort(online);
  return online;
}

std::string Room::claim_for_start(const SiteNeeds& job, const Consent& consent) {
  std::vector<std::string> online = online_for(job);
  std::erase_if(online, std::bind_front(&Consent::lacks, &consent));
  std::vector<std::string> free;
  std::vector<std::string> busy;
  for (const std::string& site : online) (has_place(site) ? free : busy).push_back(site);

  const SiteNeeds needs = job.at_start(consent.rejected);
  std::string shortfall = needs.shortfall(free);
  if (shortfall.empty() && needs.wants_all) shortfall = list_names(busy);
  if (shortfall.empty()) return "";
  if (!ever_seen_) ever_seen_ = roster_.ever_seen(Role::site);
  std::string reason = fmt::format("waiting for {}{}{}", shortfall, describe_busy(busy), needs.never_seen(*ever_seen_));
  // A job that also waits for a site which is away, or has yet to approve it, holds nothing, since that may never come.
  if (!needs.shortfall(online).empty()) return reason;
  const auto spare = std::ranges::stable_partition(
      free, [&](const std::string& site) { return std::ranges::count(needs.required, site) > 0; });
  const std::size_t wanted = needs.min - std::min(needs.min, needs.required.size());
  if (!needs.wants_all && spare.size() > wanted) free.resize(free.size() - (spare.size() - wanted));
  hold(free);
  return reason;
}

std::string Room::claim_for_return(const std::vector<std::string>& members) {
  std::vector<std::string> busy;
  std::ranges::remove_copy_if(members, std::back_inserter(busy), std::bind_front(&Room::has_place, this));
  std::string reason = busy.empty() ? "" : fmt::format("waiting for {}{}", list_names(busy), describe_busy(busy));
  hold(members);
  if (busy.empty())
    for (const std::string& site : members) held_.erase(roster_.agent_of(site));
  return reason;
}

}  // namespace muster
