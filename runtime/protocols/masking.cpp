// Both halves of a controller's `secure_aggregation`. secure/protocol.hpp describes its steps.

#include <muster/update.hpp>

#include "core/base/digest.hpp"
#include "core/base/file.hpp"
#include "core/tensor/payload_codec.hpp"
#include "protocols/halves.hpp"
#include "secure/masker.hpp"
#include "secure/unmasker.hpp"

namespace muster {
namespace {

class MaskingAtSite final : public SiteProtocol {
 public:
  explicit MaskingAtSite(SiteProtocolSetup setup) : setup_(std::move(setup)) {}

  bool applies_to(int controller, ReleaseKind release) const override {
    const auto terms = can_be_masked(release) ? setup_.terms.secure_for(controller) : std::nullopt;
    return terms && !terms->pairwise;
  }

  void pack(OutgoingResult& result, TaskContext& context) const override {
    if (result.changes_model(context)) result.payload = to_difference(*context.task_data(), std::move(result.payload));
  }

  /// Keeps the tensors for the steps that follow, and sends an advert of fresh keys in their place.
  bool seal(const proto::Task& task, const proto::PayloadHead& head, Blob& tensors) override {
    const std::string round = fmt::format("{}-{}", task.controller(), task.round());
    const std::filesystem::path record = std::filesystem::path("survivors") / setup_.site / round;
    inherit(record);
    proto::PayloadHead as_sent = head;
    as_sent.clear_packed();
    masker_ = std::make_unique<secure::Masker>(
        secure::Masker::Setup{.kit = *setup_.kit,
                              .site = setup_.site,
                              .terms = *setup_.terms.secure_for(task.controller()),
                              .task = task.key(),
                              .state = task.state(),
                              .record = setup_.folder / record,
                              .shared_certificates = setup_.shared_certificates,
                              .counts = std::bind_front(setup_.counts, task.name()),
                              .least_counted = setup_.least_counted(task.controller())},
        decode_payload(as_sent, tensors.lazily_joined()));
    tensors = encode_tensors(masker_->advert().tensors);
    return true;
  }

  /// The site's own digest of the task. With the server's key, a server could have an old result pass for a new task's.
  std::optional<std::string> key_of(const proto::Task& task, const Bytes& tensors) const override {
    if (!setup_.terms.secure_for(task.controller())) return std::nullopt;
    return digest_of({fmt::format("{} {} {} {} {} {}", setup_.job, task.controller(), task.round(), task.rounds(),
                                  task.step(), task.retunes()),
                      task.name(), task.head().SerializeAsString(), sha256(tensors)});
  }

  bool is_step(std::string_view task) const override { return secure::is_step(task); }

  Payload take_step(const proto::Task& task, const Payload& data) override {
    if (!masker_) throw LostKeys("the site's worker has started again, and has lost its keys for this sum");
    return masker_->answer(task.name(), data);
  }

 private:
  /// A clone's first round may be one that was open when its origin ended, and must not be summed with other sites.
  void inherit(const std::filesystem::path& record) const {
    const std::filesystem::path own = setup_.folder / record;
    if (setup_.earlier_jobs.empty() || std::filesystem::exists(own.parent_path() / "begun")) return;
    for (const std::string& job : setup_.earlier_jobs)
      secure::Masker::inherit(setup_.folder.parent_path() / job / record, own);
    write_file(own.parent_path() / "begun", {});
  }

  const SiteProtocolSetup setup_;
  std::unique_ptr<secure::Masker> masker_;
};

class MaskingAtServer final : public ServerProtocol {
 public:
  explicit MaskingAtServer(std::optional<SecureAggregation> terms) : terms_(terms) {}

  void send(OutgoingTask& task) const override {
    task.opaque_to_edges = task.opaque_to_edges || task.masked;
    // A masked word can be twice as wide as the value that it hides.
    if (is_step(task.name)) task.extra_result_bytes += 2 * largest_task_;
  }

  /// Until the sum is known, only a masked result's head and its advert can be checked.
  void receive(IncomingResult& result) override {
    if (!result.masked) return;
    packed_[result.site] = std::exchange(result.packed, {});
    largest_task_ = std::max(largest_task_, result.task_bytes);
    result.accept = {.kinds = result.accept.kinds,
                     .min_samples = result.accept.min_samples,
                     .check = secure::unwrap<proto::SignedAdvert>};
    result.pending = true;
  }

  bool is_step(std::string_view task) const override { return secure::is_step(task); }

  std::optional<SharedMean> complete(const std::vector<Result>& results, const AskStep& ask) override {
    const auto is_pending = [this](const Result& result) { return packed_.contains(result.site); };
    if (!terms_ || results.empty() || !std::ranges::all_of(results, is_pending)) return std::nullopt;
    secure::Sum sum = secure::unmask(results, *terms_, [&](Task step, const std::vector<std::string>& sites) {
      const bool drops = step.name == secure::step::shares || step.name == secure::step::masked;
      return ask(std::move(step), sites, terms_->threshold, drops);
    });
    const PackedList packed = std::exchange(packed_, {}).at(sum.survivors.front());
    return SharedMean{std::move(sum.survivors), std::move(sum.tensors), packed};
  }

 private:
  const std::optional<SecureAggregation> terms_;
  /// For each site whose result is pending, how its tensors will decode.
  std::map<std::string, PackedList> packed_;
  std::size_t largest_task_ = 0;
};

}  // namespace

std::unique_ptr<SiteProtocol> masking_at_site(const SiteProtocolSetup& setup) {
  return std::make_unique<MaskingAtSite>(setup);
}

std::unique_ptr<ServerProtocol> masking_at_server(const JobTerms& terms, int controller) {
  return std::make_unique<MaskingAtServer>(terms.secure_for(controller));
}

}  // namespace muster
