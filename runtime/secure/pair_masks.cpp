#include "secure/pair_masks.hpp"

#include <ranges>

#include <fmt/ranges.h>

#include "core/base/digest.hpp"
#include "core/base/file.hpp"
#include "muster/text.hpp"
#include "secure/fixed_point.hpp"

namespace muster::secure {
namespace {

constexpr const char* for_pair_key = "muster pair key\n";
/// The tensor that holds the word of 0.
constexpr const char* check_word = "secure";

std::string recorded_cohort(const std::filesystem::path& record) { return exists(record) ? read_text(record) : ""; }

/// As it is recorded.
std::string names_in(const Cohort& cohort) {
  return fmt::to_string(fmt::join(std::views::transform(cohort.adverts, &proto::Advert::site), "\n"));
}

/// The cohort that any of the sites is bound to, or else all of them.
std::vector<std::string> bound_cohort(const std::vector<Result>& advertised, const std::vector<std::string>& sites) {
  for (const Result& result : advertised) {
    proto::Advert advert;
    if (!advert.ParseFromString(unwrap<proto::SignedAdvert>(result.payload).advert()) || advert.site() != result.site)
      throw RoundFailed(result.site + " sent an advert that is not its own");
    for (const std::string& site : advert.cohort())
      if (!std::ranges::binary_search(sites, site))
        throw Error(fmt::format(
            "{:.100} has taken part in masked sums and no longer does, so a sum without it would reveal its "
            "part; start afresh with `muster job clone`",
            site));
    if (!advert.cohort().empty()) return {advert.cohort().begin(), advert.cohort().end()};
  }
  return sites;
}

}  // namespace

PairMasker::PairMasker(Setup setup) : setup_(std::move(setup)) {
  proto::Advert advert;
  advert.set_site(setup_.site);
  advert.set_subject(setup_.subject);
  advert.set_mask_key(keys_.public_key());
  const std::string recorded = recorded_cohort(setup_.record);
  for (const auto line : std::views::split(recorded, '\n')) advert.add_cohort(std::string(line.begin(), line.end()));
  advert_.set_advert(advert.SerializeAsString());
  sign(advert_, for_pair_key, setup_.kit);
}

void PairMasker::join(const proto::Adverts& adverts) {
  if (cohort_) throw Error(fmt::format("{} is out of turn", step::peers));
  Cohort cohort(adverts, setup_.terms);
  if (adverts.adverts(static_cast<int>(cohort.place_of(setup_.site))).advert() != advert_.advert())
    throw Error("the list has another key for this site than it advertised");
  std::vector<std::string> counted;
  std::map<std::string, std::string> secrets;
  for (std::size_t place = 0; const proto::SignedAdvert& one : adverts.adverts()) {
    const proto::Advert& peer = cohort.adverts[place++];
    const Identity signer = signer_of(one, for_pair_key, peer.site(), setup_.kit, setup_.shared_certificates);
    if (peer.site() == setup_.site || setup_.counts(peer.site(), signer)) counted.push_back(peer.site());
    if (peer.site() != setup_.site)
      secrets[peer.site()] = keys_.agree(peer.mask_key(), digest_of({"pair secret", cohort.digest}));
  }
  require_enough_peers(counted, "sites in the sum", setup_.least_counted);
  if (const std::string before = recorded_cohort(setup_.record); !before.empty() && before != names_in(cohort))
    throw Error("it has masked its sums with other sites in this job, and a second cohort could reveal a site");
  cohort_ = std::move(cohort);
  secrets_ = std::move(secrets);
}

std::vector<Tensor> PairMasker::mask(Position position, const std::string& task, Payload result) {
  if (!can_mask(position)) throw Error("its keys cannot mask this task");
  last_ = position;
  if (!recorded_) write_file(setup_.record, names_in(*cohort_));
  recorded_ = true;
  if (is_alone()) return std::move(result.tensors);
  if (result.kind != PayloadKind::custom || result.find(check_word) != nullptr)
    throw Error(fmt::format("pair masks take only a custom result, with no tensor \"{}\"", check_word));
  result.tensors.push_back(Tensor::of<std::int64_t>(check_word, {0}));
  std::vector<Mask> masks;
  masks.reserve(secrets_.size());
  for (const auto& [peer, secret] : secrets_) masks.emplace_back(derive_key(secret, task), setup_.site > peer);
  return encode(result, *cohort_, cohort_->place_of(setup_.site), masks);
}

std::vector<std::string> pair_up(const std::vector<std::string>& sites, const SecureAggregation& terms,
                                 const Ask& ask) {
  terms.check(sites.size());
  const Outcome keys = ask({.name = std::string(step::keys), .accept = {.check = unwrap<proto::SignedAdvert>}}, sites);
  keys.require_ok();
  std::vector<std::string> cohort = bound_cohort(keys.results, sites);
  proto::Adverts adverts;
  for (const Result& result : keys.results)
    if (std::ranges::binary_search(cohort, result.site))
      *adverts.add_adverts() = unwrap<proto::SignedAdvert>(result.payload);
  ask({.name = std::string(step::peers), .data = wrap(adverts)}, cohort).require_ok();
  return cohort;
}

std::vector<Tensor> sum_of_pairs(const std::vector<Result>& results) {
  Payload sum{.tensors = add_words(results)};
  const Tensor* check = sum.find(check_word);
  if (check == nullptr || check->size() != 1 || check->values<std::int64_t>()[0] != 0)
    throw RoundFailed("the sites' masks do not cancel, so one of them is missing or has had another task");
  std::erase_if(sum.tensors, [](const Tensor& tensor) { return tensor.name() == check_word; });
  return std::move(sum.tensors);
}

}  // namespace muster::secure
