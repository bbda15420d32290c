#pragma once

// Masks for a controller whose sums always need all of one cohort, as boosting's do. Two tasks give each pair of sites
// a secret, which then serves for any number of sums, and a masked task takes no round trip of its own:
//
//   secure.keys    (nothing)     ->  a signed advert of a fresh X25519 key
//   secure.peers   all adverts   ->  (nothing)
//
// For each sum, the two sites of a pair derive one stream of random words. The earlier by name adds it to its values,
// and the later subtracts it, modulo 2^64. So the streams cancel in the sum of the whole cohort.
//
// Why the server learns that sum and no more, as long as no site colludes with it:
//
// 1. It cannot derive a stream. A site takes only keys that a site's certificate has signed for this job and this
//    controller, and no secret is written down or shared. That is why, unlike in protocol.hpp, there are no shares and
//    no mask of a site's own: those exist to finish a sum without some site, and this protocol never does.
// 2. A sum that lacks a site hides everything. The streams that the others share with that site stay in it, and no task
//    reveals them. So a dropout costs the attempt, and late answers are harmless.
// 3. No stream covers two results, whose difference would then be bare. A stream's key comes from the cohort's fresh
//    keys, the attempt, and the site's own digest of the task, which covers its round and step. A site masks tasks only
//    in rising order of those two, and for any other it demands fresh keys.
// 4. Streams cancel only for one question. Sites that got different tasks or lists derive different streams, so the
//    server cannot ask the others for zeros. Each result has one more word, of 0, whose sum shows that they cancelled.
// 5. There is no second cohort, whose sum would differ by one site. Before its first masked result leaves, a site
//    records its cohort on the disk, and for the rest of the job it refuses any other.
//
// The server does choose that first cohort, down to the threshold of the signed job. A cohort of one has no masks.

#include <filesystem>
#include <functional>

#include "secure/protocol.hpp"
#include "secure/unmasker.hpp"

namespace muster::secure {

namespace step {
inline constexpr std::string_view keys = "secure.keys";
inline constexpr std::string_view peers = "secure.peers";
}  // namespace step

inline bool is_pairing_step(std::string_view task) { return task == step::keys || task == step::peers; }

/// One site's half, for one set of keys.
class PairMasker {
 public:
  struct Setup {
    const Kit& kit;
    std::string site;
    SecureAggregation terms;
    /// A digest of the job and the controller.
    std::string subject;
    /// Where the job's one cohort is recorded.
    std::filesystem::path record;
    /// These three are as in Masker::Setup.
    bool shared_certificates = false;
    std::function<bool(const std::string& peer, const Identity& certified)> counts;
    std::size_t least_counted = 0;
  };
  /// A task's round and step.
  using Position = std::pair<int, int>;

  explicit PairMasker(Setup setup);

  Payload advert() const { return wrap(advert_); }
  /// Throws Error for a list that could reveal more than the sum.
  void join(const proto::Adverts& adverts);
  /// Whether it has joined a cohort, and has masked nothing at this position or a later one.
  bool can_mask(Position position) const { return cohort_ && position > last_; }
  bool is_alone() const { return secrets_.empty(); }
  /// The i64 tensors of a `custom` result, under the streams of the task with this digest. Throws Error.
  std::vector<Tensor> mask(Position position, const std::string& task, Payload result);

 private:
  const Setup setup_;
  const KeyPair keys_{new_secret()};
  proto::SignedAdvert advert_;
  std::optional<Cohort> cohort_;
  /// By peer.
  std::map<std::string, std::string> secrets_;
  bool recorded_ = false;
  Position last_{-1, -1};
};

/// The server's half: leads the sites through the two steps, and returns the cohort. Throws RoundFailed if a site fails
/// a step, and Error if these sites cannot make a cohort.
std::vector<std::string> pair_up(const std::vector<std::string>& sites, const SecureAggregation& terms, const Ask& ask);

/// The sum of a whole cohort's masked results. Throws RoundFailed unless their masks cancel.
std::vector<Tensor> sum_of_pairs(const std::vector<Result>& results);

}  // namespace muster::secure
