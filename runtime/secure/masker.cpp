#include "secure/masker.hpp"

#include <ranges>

#include <fmt/ranges.h>

#include "core/base/digest.hpp"
#include "core/base/file.hpp"
#include "secure/fixed_point.hpp"
#include "secure/shamir.hpp"

namespace muster::secure {
namespace {

constexpr const char* for_advert = "muster advert\n";
constexpr const char* for_list = "muster survivors\n";

void require_threshold(std::size_t count, const Cohort& cohort, const char* what) {
  if (count < cohort.terms.threshold)
    throw Error(fmt::format("there are {} {}, and the threshold is {}", count, what, cohort.terms.threshold));
}

}  // namespace

Masker::Masker(Setup setup, Payload result) : setup_(std::move(setup)), result_(std::move(result)) {
  proto::Advert advert;
  std::string subject = digest_of({setup_.task, to_string(result_.kind)});
  for (const auto& [name, tensor] : result_.by_name()) {
    subject = digest_of({subject, name, to_string(tensor->dtype()), to_string(tensor->shape())});
    advert.add_dtypes(static_cast<std::uint32_t>(tensor->dtype()));
  }
  advert.set_site(setup_.site);
  advert.set_subject(subject);
  advert.set_samples(result_.samples);
  advert.set_weight(result_.weight_in_mean());
  advert.set_cipher_key(cipher_keys_.public_key());
  advert.set_mask_key(mask_keys_.public_key());
  advert_.set_advert(advert.SerializeAsString());
  sign(advert_, for_advert, setup_.kit);
}

void Masker::inherit(const std::filesystem::path& earlier, const std::filesystem::path& record) {
  for (const char* ending : {".cohort", ""}) {
    const std::string from = earlier.string() + ending;
    const std::string to = record.string() + ending;
    if (!std::filesystem::exists(from) || std::filesystem::exists(to)) continue;
    // A clone from an earlier round starts from no state, which is no second result from the same job.
    std::string text = read_text(from);
    if (const std::size_t state = text.find("\nstate "); *ending != '\0' && state != std::string::npos)
      text.resize(state);
    write_file(to, text);
  }
}

template <class Sites>
void Masker::require_counted(const Sites& sites, const char* what) const {
  std::vector<std::string> counted;
  std::ranges::set_intersection(sites, counted_, std::back_inserter(counted));
  require_enough_peers(counted, what, setup_.least_counted);
}

Payload Masker::answer(std::string_view task, const Payload& data) {
  // A step that fails is the last.
  if (task != std::exchange(next_, {})) throw Error(fmt::format("{} is out of turn", task));
  Payload reply;
  if (task == step::shares) {
    reply = wrap(share(unwrap<proto::Adverts>(data)));
    next_ = step::masked;
  } else if (task == step::masked) {
    reply = mask(unwrap<proto::BySite>(data));
    next_ = step::confirm;
  } else if (task == step::confirm) {
    reply = wrap(confirm(unwrap<proto::BySite>(data)));
    next_ = step::reveal;
  } else {
    reply = wrap(reveal(unwrap<proto::BySite>(data)));
  }
  return reply;
}

std::string Masker::envelope_key(const std::string& from, const std::string& to) const {
  const proto::Advert& peer = cohort_->adverts[cohort_->place_of(from == setup_.site ? to : from)];
  return cipher_keys_.agree(peer.cipher_key(), digest_of({"shares", cohort_->digest, from, to}));
}

proto::BySite Masker::share(const proto::Adverts& adverts) {
  const Cohort& cohort = cohort_.emplace(adverts, setup_.terms);
  if (adverts.adverts(static_cast<int>(cohort.place_of(setup_.site))).advert() != advert_.advert())
    throw Error("the list has other keys for this site than it advertised");
  const std::size_t size = cohort.adverts.size();
  const auto of_own = split_secret(own_secret_, size, cohort.terms.threshold);
  const auto of_key = split_secret(mask_secret_, size, cohort.terms.threshold);
  proto::BySite envelopes;
  for (std::size_t place = 0; const proto::SignedAdvert& one : adverts.adverts()) {
    const std::string& peer = cohort.adverts[place].site();
    const Identity signer = signer_of(one, for_advert, peer, setup_.kit, setup_.shared_certificates);
    // An update that stands for no samples weighs nothing in the sum, and so hides nothing.
    const bool weighs = result_.kind == PayloadKind::custom || cohort.adverts[place].weight() > 0;
    if (peer == setup_.site || ((!setup_.counts || setup_.counts(peer, signer)) && weighs)) counted_.insert(peer);
    certificates_.push_back(one.certificate());
    if (peer == setup_.site)
      shares_[peer] = of_own[place] + of_key[place];
    else
      (*envelopes.mutable_entries())[peer] = seal(envelope_key(setup_.site, peer), of_own[place] + of_key[place]);
    ++place;
  }
  require_counted(counted_, "sites in the sum");
  if (setup_.least_counted > 0 && size - counted_.size() >= cohort.terms.threshold)
    throw Error("the sites in the sum that do not count for it would hold enough shares to unmask it");
  // The threshold alone would let the peers finish a sum in which too few that count are left.
  if (cohort.terms.threshold < setup_.least_counted + size - counted_.size() && setup_.least_counted > 0) {
    veto_secret_ = new_secret();
    (*envelopes.mutable_entries())[veto];
  }
  return envelopes;
}

// Peers can unmask a site that never confirms, so what it masks is bound too. All of its cohorts together have too few
// sites for two lists to be signed, and it masks no second result from another state.
void Masker::record_cohort() const {
  const std::filesystem::path file = setup_.record.string() + ".cohort";
  const std::string before = std::filesystem::exists(file) ? read_text(file) : "";
  std::set<std::string> lines{"state " + sha256(setup_.state)};
  for (const auto line : std::views::split(before, '\n')) lines.emplace(line.begin(), line.end());
  for (const proto::Advert& advert : cohort_->adverts) lines.insert("site " + advert.site());
  const auto sites = std::ranges::count_if(lines, [](const std::string& line) { return line.starts_with("site "); });
  if (std::cmp_greater_equal(sites, 2 * cohort_->terms.threshold) || std::ssize(lines) > sites + 1)
    throw Error(std::string(other_list));
  if (const std::string after = fmt::to_string(fmt::join(lines, "\n")); after != before)
    write_file(file, after);
  else
    sync_folder(file.parent_path());  // the worker that wrote it may have been killed before it synced
}

Payload Masker::mask(const proto::BySite& envelopes) {
  std::vector<Mask> masks;
  masks.push_back(cohort_->own_mask(own_secret_, false));
  if (!veto_secret_.empty()) masks.push_back(cohort_->own_mask(veto_secret_, false));
  for (const auto& [peer, sealed] : envelopes.entries()) {
    const std::string shares = unseal(envelope_key(peer, setup_.site), sealed);
    if (shares.size() != 2 * share_bytes || !shares_.emplace(peer, shares).second)
      throw Error("a peer's shares are malformed");
    masks.push_back(cohort_->pair_mask(mask_keys_, setup_.site, peer, false));
  }
  require_threshold(shares_.size(), *cohort_, "sites that have dealt shares");
  require_counted(std::views::keys(shares_), "sites that have dealt shares");
  record_cohort();
  return {.kind = PayloadKind::custom,
          .tensors = encode(std::exchange(result_, {}), *cohort_, cohort_->place_of(setup_.site), masks)};
}

proto::BySite Masker::confirm(const proto::BySite& list) {
  for (const auto& entry : list.entries()) survivors_.insert(entry.first);
  if (!survivors_.contains(setup_.site) || !std::ranges::includes(std::views::keys(shares_), survivors_))
    throw Error("the list of survivors lacks this site, or has one that dealt it no shares");
  require_threshold(survivors_.size(), *cohort_, "survivors");
  require_counted(survivors_, "survivors");
  // Two sums that differ by one site would reveal that site.
  const std::string names = fmt::format("{}\n", fmt::join(survivors_, "\n"));
  if (!std::filesystem::exists(setup_.record))
    write_file(setup_.record, names);
  else if (read_text(setup_.record) != names)
    throw Error(std::string(other_list));
  else
    sync_folder(setup_.record.parent_path());
  statement_ =
      for_list + digest_of({cohort_->digest, fmt::to_string(fmt::join(std::views::keys(shares_), "\n")), names});
  proto::BySite signature;
  (*signature.mutable_entries())[setup_.site] = setup_.kit.sign(statement_ + setup_.site);
  return signature;
}

proto::BySite Masker::reveal(const proto::BySite& signatures) const {
  require_threshold(signatures.entries().size(), *cohort_, "signatures");
  // Protobuf's maps have another order in each process, and the reason for a refusal should not.
  for (const auto& [site, signature] :
       std::map<std::string, std::string>(signatures.entries().begin(), signatures.entries().end())) {
    if (!survivors_.contains(site)) throw Error(fmt::format("{:.100} has signed a list that it is not in", site));
    setup_.kit.verify(certificates_[cohort_->place_of(site)], statement_ + site, signature);
  }
  proto::BySite revealed;
  for (const auto& [site, shares] : shares_)
    (*revealed.mutable_entries())[site] = shares.substr(survivors_.contains(site) ? 0 : share_bytes, share_bytes);
  if (!veto_secret_.empty()) (*revealed.mutable_entries())[veto] = veto_secret_;
  return revealed;
}

}  // namespace muster::secure
