// The roster's part in approvals. A site whose owner approves each job says so in its heartbeat. It is then offered
// each job that is not over, fetches it to be read, and says in later heartbeats what its owner has decided. The server
// keeps none of this, and gives the site only the jobs that it is ready for. The site does not rely on that.

#include <fmt/ranges.h>

#include <muster/text.hpp>

#include "broker/roster.hpp"
#include "wire/routes.hpp"

namespace muster {
namespace {

bool is_for(const proto::Offer& offer, const std::string& site) {
  return offer.only().empty() || matches_any({offer.only().begin(), offer.only().end()}, site);
}

}  // namespace

std::string Consent::describe_awaited() const {
  if (awaited.empty()) return "";
  return fmt::format("{} {} yet to approve it", list_names({awaited.begin(), awaited.end()}, 10),
                     awaited.size() == 1 ? "has" : "have");
}

std::string Consent::describe_rejected() const {
  std::vector<std::string> sentences;
  for (const auto& [site, cause] : rejected)
    if (sentences.size() < 10) sentences.push_back(fmt::format("{} will not run it: {}", site, cause));
  return fmt::to_string(fmt::join(sentences, "; "));
}

void Roster::offer(std::vector<proto::Offer> offers) {
  const std::scoped_lock lock(mutex_);
  if (same_messages(offers, offers_)) return;
  offers_ = std::move(offers);
  for (const std::string& site : asking_first_) announce_jobs(site);
}

std::vector<proto::Offer> Roster::offers_for(const std::string& site) const {
  std::vector<proto::Offer> own;
  for (const proto::Offer& offer : asking_first_.contains(site) ? std::span(offers_) : std::span<const proto::Offer>())
    if (own.size() < max_offers && is_for(offer, site)) own.emplace_back(offer).clear_only();
  return own;
}

bool Roster::note_decisions(const std::string& site, const proto::Machine& before, const proto::Machine& now) {
  if (before.asks_first() == now.asks_first() && same_messages(before.decisions(), now.decisions())) return false;
  if (!now.asks_first())
    asking_first_.erase(site);
  else if (asking_first_.insert(site).second)
    announce_jobs(site);
  ++changes_;
  return true;
}

Consent Roster::consent_to(const std::string& job) const {
  const std::scoped_lock lock(mutex_);
  Consent consent;
  const auto offer = asking_first_.empty() ? offers_.end() : std::ranges::find(offers_, job, &proto::Offer::job);
  if (offer == offers_.end()) return consent;
  for (const std::string& site : asking_first_) {
    if (!is_for(*offer, site) || disabled_.contains(site)) continue;
    const auto& decisions = agents_.at(site).machine.decisions();
    const auto own = std::ranges::find(decisions, job, &proto::Decision::job);
    if (own == decisions.end() || own->retunes() != offer->retunes() || own->verdict() == proto::Decision::WAITING)
      consent.awaited.insert(site);
    else if (own->verdict() == proto::Decision::REJECTED)
      consent.rejected[site] = own->cause().substr(0, 1000);
  }
  return consent;
}

}  // namespace muster
