#pragma once

// What the two halves of secure aggregation (Bonawitz et al., 2017) share. A site that has a result to mask keeps its
// tensors, and sends a signed advert of two fresh keys in their place. Four tasks follow:
//
//   secure.shares   all adverts          ->  shares of its two secrets, encrypted for each peer
//   secure.masked   the shares for it    ->  its tensors in fixed point, under its own mask and one for each peer
//   secure.confirm  the survivors        ->  its signature on that list
//   secure.reveal   their signatures     ->  its share of each survivor's own mask, and of each other peer's key

#include <muster/controller.hpp>

#include "secure/primitives.hpp"
#include "secure/secure.pb.h"
#include "wire/kit.hpp"

namespace muster::secure {

namespace step {
inline constexpr std::string_view shares = "secure.shares";
inline constexpr std::string_view masked = "secure.masked";
inline constexpr std::string_view confirm = "secure.confirm";
inline constexpr std::string_view reveal = "secure.reveal";
}  // namespace step

/// These tasks pass no filter, fire no event and reach no executor.
inline bool is_step(std::string_view task) {
  return task == step::shares || task == step::masked || task == step::confirm || task == step::reveal;
}

/// A site that counts only some of its peers adds one more mask, whose secret it shares with nobody. It announces that
/// with an entry of this name beside its shares, and gives the secret under the same name in the last step, if it
/// accepts the survivors. No site can have this name.
inline constexpr const char* veto = "(veto)";

/// How a site begins its refusal of a second list.
inline constexpr std::string_view other_list = "it has taken part in another sum in this round";

Payload wrap(const google::protobuf::MessageLite& message);
/// Throws Error.
template <class Message>
Message unwrap(const Payload& payload) {
  Message message;
  if (!message.ParseFromString(payload.at("secure").bytes().text()))
    throw Error("a message of secure aggregation is malformed");
  return message;
}

/// Signs the advert's bytes for one `purpose`, and adds the kit's certificate.
void sign(proto::SignedAdvert& advert, const char* purpose, const Kit& kit);
/// Throws Error unless `site` has signed it. With `shared_certificates`, as in a simulation, any site will do.
Identity signer_of(const proto::SignedAdvert& advert, const char* purpose, const std::string& site, const Kit& kit,
                   bool shared_certificates);
/// Throws Error if fewer than `least` of `what`, such as "survivors", count for a site that requires masks.
void require_enough_peers(const std::vector<std::string>& counted, const char* what, std::size_t least);

/// The sites of one sum, as their adverts show them.
struct Cohort {
  /// Throws Error unless they are in order, for one subject, and suit the threshold.
  Cohort(const proto::Adverts& signed_adverts, const SecureAggregation& agreed);

  /// Throws Error if it is not there.
  std::size_t place_of(const std::string& site) const;
  /// The key of the mask that `site`, whose pair `own` is, shares with `peer`. The earlier of the two adds it.
  Mask pair_mask(const KeyPair& own, const std::string& site, const std::string& peer, bool undo) const;
  Mask own_mask(const std::string& secret, bool undo) const;

  SecureAggregation terms;
  std::vector<proto::Advert> adverts;
  /// Binds every key and signature to this very list.
  std::string digest;
};

}  // namespace muster::secure
