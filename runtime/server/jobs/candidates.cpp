#include "server/jobs/candidates.hpp"

#include <fmt/format.h>

#include <muster/text.hpp>

namespace muster {

Candidates::Candidates(const Roster& roster, const SiteNeeds& needs) : roster_(roster), needs_(needs) {
  for (const auto& [agent, has_room] : roster.available()) {
    std::vector<std::string> sites = roster.sites_of(agent);
    std::erase_if(sites, [&](const std::string& site) { return !needs.allows(site); });
    if (has_room && !sites.empty()) agents_.push_back(agent);
    std::ranges::move(sites, std::back_inserter(has_room ? free_ : busy_));
  }
  std::ranges::sort(free_);
}

std::string Candidates::waiting() const {
  const SiteNeeds needs = needs_.at_start();
  std::string shortfall = needs.shortfall(free_);
  if (shortfall.empty() && needs.wants_all) shortfall = list_names(busy_);
  if (shortfall.empty()) return "";
  return fmt::format("waiting for {}{}{}", shortfall,
                     busy_.empty() ? "" : "; busy with other jobs (max_jobs): " + list_names(busy_),
                     needs.never_seen(roster_.ever_seen(Role::site)));
}

}  // namespace muster
