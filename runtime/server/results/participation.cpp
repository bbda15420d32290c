#include "server/results/participation.hpp"

namespace muster {
namespace {

/// One site's part in the committed rounds.
struct Share {
  std::int64_t trained = 0;
  std::int64_t first = 0;
  std::int64_t last = 0;
  std::int64_t samples = 0;
  std::int64_t scored = 0;
  /// Rounds in which it was asked, and gave no answer that counts.
  std::int64_t missed = 0;
  std::string why;

  void add(const proto::RoundRecord::Site& site, std::int64_t round) {
    const bool ok = site.status() == "ok";
    if (site.has_trained() ? site.trained() : ok) {
      if (trained++ == 0) first = round;
      last = round;
      samples = site.samples();
    }
    const bool trained_now = last == round;
    if (site.metrics_size() > (trained_now ? 1 : 0)) ++scored;
    if (ok) return;
    ++missed;
    why = !site.cause().empty()      ? site.cause()
          : !site.warnings().empty() ? site.warnings(0)
                                     : "it did not answer in time";
  }
};

}  // namespace

Json absent_json(const proto::Checkpoint& last) {
  Json absent = Json::object();
  for (const auto* list : {&last.absent(), &last.leaves()})
    for (const auto& one : *list) absent[one.site()] = one.sentence();
  return absent;
}

void add_shares(Json& json, const proto::Checkpoint& last) {
  if (last.shares().empty()) return;
  std::map<std::string, proto::Checkpoint::Share> shares(last.shares().begin(), last.shares().end());
  for (const auto& member : last.members())
    if (!member.external()) shares.try_emplace(member.site());
  double total = 0;
  for (const auto& [site, share] : shares) total += share.parts();
  for (const auto& [site, share] : shares)
    json["shares"][site] = {
        {"updates", share.updates()}, {"dropped", share.dropped()}, {"share", total > 0 ? share.parts() / total : 0}};
}

void add_participation(Json& summary, const std::vector<proto::RoundRecord>& attempts, const proto::Checkpoint& last) {
  std::map<std::string, Share> shares;
  std::set<std::string> external;
  for (const auto& member : last.members()) {
    shares.try_emplace(member.site());
    if (member.external()) external.insert(member.site());
  }
  for (const proto::RoundRecord& attempt : attempts)
    if (attempt.ok() && attempt.sequence() <= last.sequence())
      for (const auto& site : attempt.sites()) shares[site.name()].add(site, attempt.sequence());
  Json sites = Json::object();
  Json absent = absent_json(last);
  for (const auto& [name, share] : shares) {
    if (share.trained + share.scored == 0) {
      if (!absent.contains(name))
        absent[name] = !share.why.empty()        ? share.why
                       : last.sequence() == 0    ? "no round was completed"
                       : external.contains(name) ? "it is external, and the job has scored nothing there"
                                                 : "it was never drawn for a round";
      continue;
    }
    Json& entry = sites[name] = {{"rounds", share.trained}, {"scored_rounds", share.scored}};
    if (external.contains(name)) entry["external"] = true;
    if (share.trained > 0)
      entry.update({{"first_round", share.first}, {"last_round", share.last}, {"samples", share.samples}});
    if (share.missed > 0) entry.update({{"missed_rounds", share.missed}, {"missed_because", share.why}});
    if (absent.contains(name)) entry["left_because"] = absent[name];
    absent.erase(name);
  }
  summary["sites"] = std::move(sites);
  summary["absent"] = std::move(absent);
  add_shares(summary, last);
}

}  // namespace muster
