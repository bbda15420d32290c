// Both halves of leaving out the tensors that a task has not changed. The codec itself is core/tensor/unchanged.hpp.

#include "core/tensor/unchanged.hpp"

#include "protocols/halves.hpp"

namespace muster {
namespace {

class UnchangedAtSite final : public SiteProtocol {
 public:
  explicit UnchangedAtSite(const JobTerms& terms) : terms_(terms) {}

  bool applies_to(int /*controller*/, ReleaseKind /*release*/) const override { return true; }

  void pack(OutgoingResult& result, TaskContext& context) const override {
    if (!result.changes_model(context)) return;
    // Sparsifying may have something left to send of a tensor that this task has not changed.
    const bool sparsifies = terms_.results && terms_.results->choice != proto::Packed::ALL;
    result.unchanged = leave_out_unchanged(*context.task_data(), result.payload, context.job().frozen,
                                           !result.has_fixed_form && !sparsifies);
  }

 private:
  const JobTerms& terms_;
};

class UnchangedAtServer final : public ServerProtocol {
 public:
  void send(OutgoingTask& /*task*/) const override {}

  void receive(IncomingResult& result) override {
    if (result.pending) {
      waiting_[result.site] = result.unchanged;
      return;
    }
    // The mean of masked results comes in the name of the first of them, with no head of its own.
    const auto earlier = result.is_mean ? waiting_.find(result.site) : waiting_.end();
    restore_unchanged(result.task_data, result.payload, earlier != waiting_.end() ? earlier->second : result.unchanged);
  }

 private:
  std::map<std::string, UnchangedList> waiting_;
};

}  // namespace

std::unique_ptr<SiteProtocol> unchanged_at_site(const SiteProtocolSetup& setup) {
  return std::make_unique<UnchangedAtSite>(setup.terms);
}

std::unique_ptr<ServerProtocol> unchanged_at_server() { return std::make_unique<UnchangedAtServer>(); }

}  // namespace muster
