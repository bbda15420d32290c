// Both halves of a job's `compression`. The codec itself is core/tensor/compression.hpp.

#include <muster/update.hpp>

#include "core/learning/score_table.hpp"
#include "core/tensor/sparse_rows.hpp"
#include "protocols/halves.hpp"

namespace muster {
namespace {

constexpr const char* feedback_key = "error feedback";

/// `tensors`, with those of the same name in `others` added or subtracted.
void adjust(std::vector<Tensor>& tensors, const Payload& others, double sign) {
  const auto index = others.by_name();
  for (Tensor& tensor : tensors) {
    if (!is_floating(tensor.dtype()) || !index.contains(tensor.name())) continue;
    tensor = combine(tensor, *index.at(tensor.name()), [sign](std::span<double> values, std::span<const double> other) {
      for (std::size_t i = 0; i < values.size(); ++i) values[i] += sign * other[i];
    });
  }
}

class CompressionAtSite final : public SiteProtocol {
 public:
  explicit CompressionAtSite(const JobTerms& terms) : terms_(terms) {}

  bool applies_to(int /*controller*/, ReleaseKind /*release*/) const override {
    return terms_.task_data || terms_.results;
  }

  std::string state_added_to(const OutgoingResult& result, const Context& context) const override {
    const bool sparsifies = terms_.results && terms_.results->choice != proto::Packed::ALL;
    return sparsifies && result.changes_model(context) && result.release != ReleaseKind::own_model ? feedback_key : "";
  }

  void pack(OutgoingResult& result, TaskContext& context) const override {
    if (terms_.results && result.payload.kind == PayloadKind::metrics) coarsen_scores(result.payload);
    if (!result.changes_model(context)) return;
    // The server adds the difference to its own model, of which the site may have had only an approximation.
    if (result.payload.rows.empty()) result.payload = to_difference(*context.task_data(), std::move(result.payload));
    if (!terms_.results) return;
    if (terms_.results->choice == proto::Packed::ALL)
      result.payload.tensors = compress(result.payload.tensors, *terms_.results, 0, result.packed);
    // A site's own model is scored as it arrives, and no later round would make up for what is dropped.
    else if (result.release != ReleaseKind::own_model)
      sparsify(result, context);
  }

 private:
  /// What is not sent is saved, and added to the site's next update.
  void sparsify(OutgoingResult& result, TaskContext& context) const {
    const std::set<std::string> tables = tables_in(result.payload);
    result.payload = to_dense(*context.task_data(), std::move(result.payload));
    adjust(result.payload.tensors, saved_feedback(context), 1);
    // Of a sparse update, `keep` is a share of the rows that have changed, or that have something left from before.
    result.payload = to_sparse(std::move(result.payload), tables);
    std::vector<Tensor> due = result.payload.tensors;
    // All sites draw the same random places, so that their values can be summed under masks.
    result.payload.tensors = compress(due, *terms_.results, context.round_seed("sparsify"), result.packed);
    adjust(due, {.tensors = expand(result.payload.tensors, result.packed)}, -1);
    std::erase_if(due, [](const Tensor& tensor) { return !is_floating(tensor.dtype()) || !tensor.finite(); });
    for (const auto& [name, rows] : result.payload.rows) due.push_back(Tensor::of(name + rows_suffix, rows));
    context.save_state(feedback_key, {.tensors = std::move(due)});
  }

  /// In the model's shapes.
  static Payload saved_feedback(TaskContext& context) {
    Payload saved = context.load_state(feedback_key).value_or(Payload());
    const Payload stored = saved;
    const auto index = stored.by_name();
    for (Tensor& tensor : saved.tensors) {
      const auto places = index.find(tensor.name() + rows_suffix);
      const Tensor* table = places != index.end() ? context.task_data()->find(tensor.name()) : nullptr;
      if (table == nullptr) continue;
      const auto rows = places->second->values<std::int64_t>();
      tensor = spread_rows(tensor, {rows.begin(), rows.end()}, table->shape());
    }
    return saved;
  }

  const JobTerms& terms_;
};

class CompressionAtServer final : public ServerProtocol {
 public:
  explicit CompressionAtServer(const JobTerms& terms) : terms_(terms) {}

  void send(OutgoingTask& task) const override {
    if (terms_.task_data && task.kind == PayloadKind::weights)
      task.tensors = compress(task.tensors, *terms_.task_data, 0, task.packed);
  }

  void receive(IncomingResult& result) override {
    if (result.packed.empty()) return;
    result.payload.tensors = expand(result.payload.tensors, std::exchange(result.packed, {}));
    // A few bytes can claim to stand for any number of zeros.
    if (bytes_in(result.payload.tensors) > result.task_bytes)
      throw Error("its compressed tensors stand for more than the task's");
  }

 private:
  const JobTerms& terms_;
};

}  // namespace

std::unique_ptr<SiteProtocol> compression_at_site(const SiteProtocolSetup& setup) {
  return std::make_unique<CompressionAtSite>(setup.terms);
}

std::unique_ptr<ServerProtocol> compression_at_server(const JobTerms& terms) {
  return std::make_unique<CompressionAtServer>(terms);
}

}  // namespace muster
