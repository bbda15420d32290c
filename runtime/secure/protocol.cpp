#include "secure/protocol.hpp"

#include <cmath>

#include <fmt/format.h>

#include "core/base/digest.hpp"
#include "muster/text.hpp"
#include "wire/keyring.hpp"

namespace muster::secure {

Payload wrap(const google::protobuf::MessageLite& message) {
  const std::string bytes = message.SerializeAsString();
  return {.kind = PayloadKind::custom, .tensors = {{"secure", DType::u8, {std::ssize(bytes)}, Bytes::copy_of(bytes)}}};
}

void sign(proto::SignedAdvert& advert, const char* purpose, const Kit& kit) {
  advert.set_certificate(kit.keyring->own()->pem);
  advert.set_signature(kit.sign(purpose + advert.advert()));
}

Identity signer_of(const proto::SignedAdvert& advert, const char* purpose, const std::string& site, const Kit& kit,
                   bool shared_certificates) {
  Identity signer = kit.verify(advert.certificate(), purpose + advert.advert(), advert.signature());
  if (signer.role != Role::site || (signer.name != site && !shared_certificates))
    throw Error(fmt::format("the keys of {} are signed by {}", site, signer.name));
  return signer;
}

void require_enough_peers(const std::vector<std::string>& counted, const char* what, std::size_t least) {
  if (counted.size() < least)
    throw Error(fmt::format(
        "only {} of the {} count for it ({}), and its policy.require_secure_aggregation asks for {} among its peers",
        counted.size(), what, list_names(counted), least));
}

Cohort::Cohort(const proto::Adverts& signed_adverts, const SecureAggregation& agreed) : terms(agreed) {
  terms.check(signed_adverts.adverts_size());
  for (const proto::SignedAdvert& one : signed_adverts.adverts()) {
    proto::Advert advert;
    if (!advert.ParseFromString(one.advert()) || advert.samples() < 0 || advert.samples() >> 48 != 0 ||
        !std::isfinite(advert.weight()) || advert.weight() < 0 ||
        (!adverts.empty() && adverts.back().site() >= advert.site()))
      throw Error("the list of adverts is malformed");
    if (!adverts.empty() && advert.subject() != adverts.front().subject())
      throw Error(
          fmt::format("{} and {} got different tasks or send different tensors, so their masks would not cancel",
                      adverts.front().site(), advert.site()));
    digest = digest_of({digest, one.advert()});
    adverts.push_back(std::move(advert));
  }
}

std::size_t Cohort::place_of(const std::string& site) const {
  const auto found = std::ranges::lower_bound(adverts, site, {}, &proto::Advert::site);
  if (found == adverts.end() || found->site() != site) throw Error(fmt::format("{:.100} is not in the cohort", site));
  return found - adverts.begin();
}

Mask Cohort::pair_mask(const KeyPair& own, const std::string& site, const std::string& peer, bool undo) const {
  return {own.agree(adverts[place_of(peer)].mask_key(), digest_of({"pair mask", digest})), (site > peer) != undo};
}

Mask Cohort::own_mask(const std::string& secret, bool undo) const {
  return {derive_key(secret, digest_of({"own mask", digest})), undo};
}

}  // namespace muster::secure
