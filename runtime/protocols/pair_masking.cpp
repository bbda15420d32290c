// Both halves of the masks for a controller with a fixed cohort. secure/pair_masks.hpp says why they are safe.

#include "core/base/digest.hpp"
#include "core/tensor/payload_codec.hpp"
#include "protocols/halves.hpp"
#include "secure/pair_masks.hpp"

namespace muster {
namespace {

class PairMaskingAtSite final : public SiteProtocol {
 public:
  explicit PairMaskingAtSite(SiteProtocolSetup setup) : setup_(std::move(setup)) {}

  bool applies_to(int controller, ReleaseKind release) const override {
    return can_be_masked(release) && masks_in_pairs(controller);
  }

  void pack(OutgoingResult& /*result*/, TaskContext& /*context*/) const override {}

  bool seal(const proto::Task& task, const proto::PayloadHead& head, Blob& tensors) override {
    // Only the site's own policy lets such a task through, and never if that requires masks.
    if (setup_.terms.asks_for_optional_model({task.name(), task.controller()})) return false;
    const secure::PairMasker::Position position(task.round(), task.step());
    if (!masker_ || task.controller() != controller_ || !masker_->can_mask(position))
      throw LostKeys("the site needs fresh keys for its masks, as after its worker has started again");
    // The task's key is the site's own digest of it. See MaskingAtSite::key_of.
    tensors = encode_tensors(masker_->mask(position, digest_of({task.key(), std::to_string(task.attempt())}),
                                           decode_payload(head, tensors.lazily_joined())));
    return !masker_->is_alone();
  }

  bool is_step(std::string_view task) const override { return secure::is_pairing_step(task); }

  Payload take_step(const proto::Task& task, const Payload& data) override {
    if (!masks_in_pairs(task.controller())) throw Error("the task's controller does not mask in pairs");
    if (task.name() == secure::step::keys) return draw_keys(task.controller());
    if (!masker_) throw LostKeys("the site's worker has started again, and has lost its key");
    masker_->join(secure::unwrap<proto::Adverts>(data));
    return {.kind = PayloadKind::custom};
  }

 private:
  bool masks_in_pairs(int controller) const {
    const auto terms = setup_.terms.secure_for(controller);
    return terms && terms->pairwise;
  }

  Payload draw_keys(int controller) {
    controller_ = controller;
    const auto counts = [this](const std::string& peer, const Identity& certified) {
      bool in_all = true;
      for (const auto& [task, asked] : setup_.terms.controllers[controller_].tasks)
        if (asked.release == ReleaseKind::sum) in_all = setup_.counts(task, peer, certified) && in_all;
      return in_all;
    };
    masker_ = std::make_unique<secure::PairMasker>(
        secure::PairMasker::Setup{.kit = *setup_.kit,
                                  .site = setup_.site,
                                  .terms = *setup_.terms.secure_for(controller),
                                  .subject = digest_of({setup_.job, std::to_string(controller)}),
                                  .record = setup_.folder / "survivors" / setup_.site / "cohort",
                                  .shared_certificates = setup_.shared_certificates,
                                  .counts = counts,
                                  .least_counted = setup_.least_counted(controller)});
    return masker_->advert();
  }

  const SiteProtocolSetup setup_;
  /// The one that the keys are for.
  int controller_ = 0;
  std::unique_ptr<secure::PairMasker> masker_;
};

class PairMaskingAtServer final : public ServerProtocol {
 public:
  explicit PairMaskingAtServer(SecureAggregation terms) : terms_(terms) {}

  void send(OutgoingTask& task) const override { task.opaque_to_edges = task.opaque_to_edges || task.masked; }

  /// Masked words have the shapes of the values that they hide, so the task's own checks hold for them.
  void receive(IncomingResult& result) override { result.pending = result.masked; }

  bool is_step(std::string_view task) const override { return secure::is_pairing_step(task); }

  std::optional<std::vector<std::string>> agree(const std::vector<std::string>& sites, const AskStep& ask) override {
    return secure::pair_up(sites, terms_, [&](Task step, const std::vector<std::string>& asked) {
      return ask(std::move(step), asked, asked.size(), false);
    });
  }

  std::optional<SharedMean> complete(const std::vector<Result>& results, const AskStep& /*ask*/) override {
    if (results.empty()) return std::nullopt;
    SharedMean sum{.tensors = secure::sum_of_pairs(results)};
    std::ranges::transform(results, std::back_inserter(sum.sites), &Result::site);
    return sum;
  }

 private:
  const SecureAggregation terms_;
};

}  // namespace

std::unique_ptr<SiteProtocol> pair_masking_at_site(const SiteProtocolSetup& setup) {
  return std::make_unique<PairMaskingAtSite>(setup);
}

std::unique_ptr<ServerProtocol> pair_masking_at_server(const SecureAggregation& terms) {
  return std::make_unique<PairMaskingAtServer>(terms);
}

}  // namespace muster
