#include "secure/protocol.hpp"

#include <cmath>

#include <fmt/format.h>

#include "core/base/digest.hpp"

namespace muster::secure {

Payload wrap(const google::protobuf::MessageLite& message) {
  const std::string bytes = message.SerializeAsString();
  return {.kind = PayloadKind::custom, .tensors = {{"secure", DType::u8, {std::ssize(bytes)}, Bytes::copy_of(bytes)}}};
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
