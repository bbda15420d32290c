// The scheduler's part in approvals. A job waits for them in the queue, where it holds no site and no slot.

#include <ranges>

#include "server/api/reports.hpp"
#include "server/scheduler/scheduler.hpp"

namespace muster {

void Scheduler::make_offers() {
  std::vector<proto::Offer> offers;
  for (const Job* job : open_) {
    if (is_final(job->record.state())) continue;
    proto::Offer& offer = offers.emplace_back();
    offer.set_job(job->record.id());
    offer.set_retunes(job->retunes);
    offer.mutable_only()->Assign(job->needs.only.begin(), job->needs.only.end());
  }
  server_.roster.offer(std::move(offers));
}

SiteNeeds Scheduler::needs_given(Job& job, const Consent& consent, const Room& room) {
  SiteNeeds needs = job.needs;
  const auto has_rejected = [&](const std::string& site) { return consent.rejected.contains(site); };
  if (!consent.rejected.empty()) {
    std::vector<std::string> known = server_.roster.ever_seen(Role::site);
    std::erase_if(known, [&](const std::string& site) { return !needs.allows(site); });
    const bool were_enough = needs.shortfall(known).empty();
    std::erase_if(known, has_rejected);
    if (std::ranges::any_of(needs.required, has_rejected) || (were_enough && !needs.shortfall(known).empty()))
      throw Error(consent.describe_rejected());
  }
  if (!needs.wants_all) return needs;

  // An approval can take weeks, and a restart in that time must not let the job begin with whoever is back first.
  auto& stored = *job.record.mutable_expected_sites();
  std::set<std::string> expected(stored.begin(), stored.end());
  for (const std::string& site : consent.awaited.empty() ? std::vector<std::string>() : room.online_for(needs))
    expected.insert(site);
  if (std::ssize(expected) > stored.size()) {
    stored.Assign(expected.begin(), expected.end());
    save(job);
  }
  for (const std::string& site : expected)
    if (!has_rejected(site) && !server_.roster.disabled(site) && std::ranges::count(needs.required, site) == 0)
      needs.required.push_back(site);
  return needs;
}

}  // namespace muster
