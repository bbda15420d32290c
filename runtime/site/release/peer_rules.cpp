#include "site/release/peer_rules.hpp"

#include <set>

#include <fmt/format.h>

#include <muster/text.hpp>

namespace muster {

PeerRules::PeerRules(const SitePolicy& policy, const JobSpec& job, std::string site, Catalog& catalog)
    : demand_(policy.require_secure_aggregation), job_(job), site_(std::move(site)) {
  if (!demand_) return;
  for (const auto* entries : {&job.site.actors, &job.site.data_filters, &job.site.result_filters})
    for (const ComponentEntry& entry : *entries) recipes_[&entry] = entry.recipe(catalog);
}

std::vector<std::string> PeerRules::recipe(const std::string& task, const std::string& site) const {
  const ComponentEntry* executor = job_.executor_of(task, site);
  std::vector<std::string> parts{executor != nullptr ? recipes_.at(executor) : ""};
  for (const auto* filters : {&job_.site.data_filters, &job_.site.result_filters}) {
    for (const ComponentEntry& filter : *filters)
      if (matches_any(filter.sites, site)) parts.push_back(recipes_.at(&filter));
    parts.emplace_back();
  }
  return parts;
}

void PeerRules::require_alike(const std::string& task, const std::string& peer) const {
  const auto own = recipe(task, site_);
  const auto other = recipe(task, peer);
  if (own == other) return;
  throw PolicyRefusal(fmt::format(
      "the site requires secure aggregation, which hides nothing unless the task \"{:.200}\" is done alike everywhere, "
      "but {} at {:.200}; give all sites the same, apart from \"dataset\"",
      task, own.front() != other.front() ? "its executor or that one's options differ" : "the job's filters differ",
      peer == "*" ? "other sites" : peer));
}

void PeerRules::check_job() const {
  if (!demand_) return;
  // A pattern stands for the sites that it fits. Any site that this misses is checked when it joins a sum.
  std::set<std::string> named(job_.sites.only.begin(), job_.sites.only.end());
  named.insert("*");
  for (const auto& [entry, text] : recipes_) named.insert(entry->sites.begin(), entry->sites.end());
  for (const JobTerms::ControllerTerms& controller : job_.terms.controllers) {
    if (!controller.secure) continue;
    // Such a cohort is all of the job's sites, however many those turn out to be.
    if (!controller.secure->by_default && controller.secure->threshold < demand_->threshold.value_or(0))
      throw PolicyRefusal(
          fmt::format("the site requires at least {} sites in a secure sum, but the threshold of {} is {}",
                      *demand_->threshold, controller.type, controller.secure->threshold));
    for (const auto& [task, asked] : controller.tasks) {
      if (asked.release == ReleaseKind::evaluation || asked.release == ReleaseKind::summary) continue;
      for (const std::string& peer : named)
        if (job_.sites.allows(peer) && job_.executor_of(task, peer) != nullptr) require_alike(task, peer);
    }
  }
}

bool PeerRules::counts(const std::string& task, const std::string& peer, const Identity& certified) const {
  if (!job_.sites.allows(peer)) throw Error(fmt::format("{} is in the sum, though sites.only leaves it out", peer));
  if (!demand_) return true;
  require_alike(task, peer);
  return matches_any(demand_->peers, peer) || (!certified.org.empty() && matches_any(demand_->peers, certified.org));
}

std::size_t PeerRules::least(int controller) const {
  const auto secure = job_.terms.secure_for(controller);
  return demand_ && secure ? demand_->threshold.value_or(std::max<std::size_t>(secure->threshold, 2)) : 0;
}

}  // namespace muster
