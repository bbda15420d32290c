#include "secure/unmasker.hpp"

#include <ranges>

#include <fmt/format.h>

#include "core/base/machine_fault.hpp"
#include "secure/fixed_point.hpp"
#include "secure/shamir.hpp"

namespace muster::secure {
namespace {

using Names = std::vector<std::string>;
using Replies = std::map<std::string, proto::BySite>;

Names sites_of(const std::vector<Result>& results) {
  const auto sites = std::views::transform(results, &Result::site);
  return {sites.begin(), sites.end()};
}

Names sites_of(const Replies& replies) { return {std::views::keys(replies).begin(), std::views::keys(replies).end()}; }

proto::Adverts adverts_of(const std::vector<Result>& advertised) {
  proto::Adverts adverts;
  for (const Result& result : advertised) {
    proto::Advert advert;
    const auto& sent = *adverts.add_adverts() = unwrap<proto::SignedAdvert>(result.payload);
    if (!advert.ParseFromString(sent.advert()) || advert.site() != result.site ||
        advert.samples() != result.payload.samples || advert.weight() != result.payload.weight_in_mean())
      throw Error(result.site + " sent an advert that is not its result's");
  }
  return adverts;
}

class Unmasker {
 public:
  Unmasker(const std::vector<Result>& advertised, const SecureAggregation& terms, const Ask& ask)
      : ask_(ask), adverts_(adverts_of(advertised)), cohort_(adverts_, terms), everyone_(sites_of(advertised)) {}

  Sum run(PayloadKind kind) const {
    const Replies dealt = exchange(step::shares, adverts_, everyone_, [this](const std::string& site) {
      Names peers = everyone_;
      std::erase(peers, site);
      return peers;
    });
    const Names dealers = sites_of(dealt);
    const std::vector<Result> masked = collect_masked(dealt);
    const Names survivors = sites_of(masked);

    proto::BySite list;
    for (const std::string& site : survivors) (*list.mutable_entries())[site];
    const Replies confirmed =
        exchange(step::confirm, list, survivors, [](const std::string& site) { return Names{site}; });
    proto::BySite signatures;
    for (const auto& [site, reply] : confirmed) (*signatures.mutable_entries())[site] = reply.entries().at(site);
    const Replies revealed =
        exchange(step::reveal, signatures, sites_of(confirmed), [&](const std::string&) { return Names(dealers); });

    std::vector<Mask> masks = recover_masks(revealed, dealers, survivors);
    for (const std::string& site : survivors) {
      if (!dealt.at(site).entries().contains(veto)) continue;
      if (!revealed.contains(site) || !revealed.at(site).entries().contains(veto))
        throw Error(site + " counts only some sites as its peers, and has not agreed to this sum");
      masks.push_back(cohort_.own_mask(revealed.at(site).entries().at(veto), true));
    }
    return {survivors, decode(masked, kind, cohort_, masks)};
  }

 private:
  std::vector<Result> ask(Task task, const Names& sites) const {
    Outcome outcome = ask_(std::move(task), sites);
    if (!outcome.ok() &&
        std::ranges::any_of(outcome.failures, [](const Result& one) { return one.cause.starts_with(other_list); }))
      throw RoundSkipped("the round is skipped, since a second sum could reveal a site: " + outcome.reason);
    outcome.require_ok();
    return std::move(outcome.results);
  }

  /// `expected` gives the entries that a site's reply must have.
  Replies exchange(std::string_view name, const google::protobuf::MessageLite& message, const Names& sites,
                   const std::function<Names(const std::string& site)>& expected) const {
    Replies replies;
    for (const Result& result :
         ask({.name = std::string(name), .data = wrap(message), .accept = {.check = unwrap<proto::BySite>}}, sites)) {
      const auto& entries = (replies[result.site] = unwrap<proto::BySite>(result.payload)).entries();
      if (!std::ranges::all_of(expected(result.site), [&](const std::string& site) {
            return entries.contains(site) && entries.at(site).size() < 256;
          }))
        throw Error(fmt::format("the answer of {} to {} is incomplete", result.site, name));
    }
    return replies;
  }

  std::vector<Result> collect_masked(const Replies& dealt) const {
    const auto address = [&dealt](const std::string& site, Payload& data) {
      proto::BySite envelopes;
      for (const auto& [dealer, reply] : dealt)
        if (dealer != site) (*envelopes.mutable_entries())[dealer] = reply.entries().at(site);
      data = wrap(envelopes);
    };
    return ask({.name = std::string(step::masked),
                .accept = {.check = [this](const Payload& words) { check_words(words, cohort_); }},
                .before_send = address},
               sites_of(dealt));
  }

  /// The survivors' own masks, and those that they share with sites that dealt and then fell away.
  std::vector<Mask> recover_masks(const Replies& revealed, const Names& dealers, const Names& survivors) const {
    const auto helpers = std::views::take(revealed, static_cast<std::ptrdiff_t>(cohort_.terms.threshold));
    std::vector<std::size_t> places;
    for (const auto& [site, reply] : helpers) places.push_back(cohort_.place_of(site));
    const Recovery recovery(places);
    std::vector<Mask> masks;
    for (const std::string& dealer : dealers) {
      Names shares;
      for (const auto& [site, reply] : helpers) shares.push_back(reply.entries().at(dealer));
      const std::string secret = recovery.secret(shares);
      if (std::ranges::binary_search(survivors, dealer)) {
        masks.push_back(cohort_.own_mask(secret, true));
        continue;
      }
      // What the site would have added cancels what the survivors did.
      const KeyPair keys(secret);
      for (const std::string& survivor : survivors) masks.push_back(cohort_.pair_mask(keys, dealer, survivor, false));
    }
    return masks;
  }

  const Ask& ask_;
  const proto::Adverts adverts_;
  const Cohort cohort_;
  const Names everyone_;
};

}  // namespace

Sum unmask(const std::vector<Result>& advertised, const SecureAggregation& terms, const Ask& ask) {
  // What `ask` throws is not the sites' fault, and passes as it is.
  bool asking = false;
  const Ask watched = [&](Task task, const Names& sites) {
    asking = true;
    Outcome outcome = ask(std::move(task), sites);
    asking = false;
    return outcome;
  };
  try {
    const Unmasker unmasker(advertised, terms, watched);
    return unmasker.run(advertised.front().payload.kind);
  } catch (const RoundFailed&) {
    throw;
  } catch (const Error& error) {
    if (asking || is_machine_fault()) throw;
    throw RoundFailed(fmt::format("secure aggregation failed: {}", error.what()));
  }
}

}  // namespace muster::secure
