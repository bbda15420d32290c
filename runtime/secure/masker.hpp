#pragma once

#include <filesystem>
#include <functional>
#include <set>

#include "secure/protocol.hpp"

namespace muster::secure {

/// One site's half of one sum. It trusts nothing that the server says, and its secrets live only in this object.
class Masker {
 public:
  struct Setup {
    const Kit& kit;
    std::string site;
    SecureAggregation terms;
    /// A digest of the job, the round and the task's data, which all sites must share.
    std::string task;
    /// The version of the site's state that the result comes from.
    std::string state;
    /// Where the round's one list of survivors is recorded, and beside it the sites that it has masked with.
    std::filesystem::path record;
    /// In a simulation, one certificate speaks for many sites.
    bool shared_certificates = false;
    /// Whether the site accepts a peer as one that hides it. It throws Error for one that may not be in the sum.
    std::function<bool(const std::string& peer, const Identity& certified)> counts;
    /// How many such sites the sum must have, this one included. 0 if any will do.
    std::size_t least_counted = 0;
  };

  /// `result` is an update as differences, or `custom`.
  Masker(Setup setup, Payload result);

  /// Binds the round that `record` is for to the sites that another job's record has, unless it is bound already.
  static void inherit(const std::filesystem::path& earlier, const std::filesystem::path& record);

  /// What leaves in place of the result's tensors.
  Payload advert() const { return wrap(advert_); }
  /// Answers the next step. Throws Error for one out of turn, or that could reveal more than the sum.
  Payload answer(std::string_view task, const Payload& data);

 private:
  proto::BySite share(const proto::Adverts& adverts);
  template <class Sites>
  void require_counted(const Sites& sites, const char* what) const;
  void record_cohort() const;
  Payload mask(const proto::BySite& envelopes);
  proto::BySite confirm(const proto::BySite& list);
  proto::BySite reveal(const proto::BySite& signatures) const;
  std::string envelope_key(const std::string& from, const std::string& to) const;

  Setup setup_;
  Payload result_;
  const std::string own_secret_ = new_secret();
  const std::string mask_secret_ = new_secret();
  /// See `veto` in protocol.hpp. Empty if the site needs none.
  std::string veto_secret_;
  const KeyPair cipher_keys_{new_secret()};
  const KeyPair mask_keys_{mask_secret_};
  proto::SignedAdvert advert_;

  std::string_view next_ = step::shares;
  std::optional<Cohort> cohort_;
  std::vector<std::string> certificates_;
  /// For each site that has dealt, this one's share of its own mask and then of its key.
  std::map<std::string, std::string> shares_;
  /// Those of the cohort that count toward `least_counted`.
  std::set<std::string> counted_;
  std::set<std::string> survivors_;
  std::string statement_;
};

}  // namespace muster::secure
