#include "site/release/result_release.hpp"

#include <muster/update.hpp>

#include "core/base/digest.hpp"
#include "core/learning/score_table.hpp"
#include "core/tensor/payload_codec.hpp"
#include "wire/routes.hpp"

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

}  // namespace

Answer encode_result(const Payload& result, const TaskContext& context, const PackedList& packed) {
  if (result.kind < PayloadKind::weights || result.kind > PayloadKind::custom)
    throw Error("the result is of an unknown kind");
  if (result.samples < 0) throw Error(fmt::format("the result claims {} samples", result.samples));
  if (result.kind <= PayloadKind::weight_diff && result.tensors.empty() && result.withheld.empty() &&
      !context.task_data()->tensors.empty())
    throw Error(fmt::format("the result is of kind {} but has no tensors", to_string(result.kind)));
  Answer answer{.tensors = encode_tensors(result.tensors)};
  *answer.message.mutable_head() = encode_head(result);
  *answer.message.mutable_head()->mutable_packed() = packed;
  *answer.message.mutable_peer()->mutable_properties() = encode_entries(context.public_properties());
  if (const std::size_t size = answer.message.ByteSizeLong(); size > max_metadata_bytes)
    throw Error(fmt::format("the result has {} bytes of metadata, and the limit is {}; put large data into tensors",
                            size, max_metadata_bytes));
  return answer;
}

ResultRelease::ResultRelease(ReleaseSetup setup, const SitePolicy& policy, const ComponentHost& run,
                             const std::string& job, const std::string& site, bool simulated)
    : setup_(std::move(setup)),
      policy_(policy),
      run_(run),
      job_(job),
      site_(site),
      simulated_(simulated),
      guard_(policy, setup_.terms, run, site),
      ledger_(ledger_folder(setup_.workspace, site), job, setup_.workspace / "jobs" / job / "released" / site) {
  guard_.check_job();
}

std::vector<Tensor> ResultRelease::compressed(const Payload& update, TaskContext& context, PackedList& packed) const {
  const Compression& how = *setup_.terms.results;
  if (how.choice == proto::Packed::ALL) return compress(update.tensors, how, 0, packed);
  // That controller scores the site's own model, and no later round makes up for what is dropped.
  if (setup_.terms.controllers.at(context.task().controller).type == "cross_site_eval") return update.tensors;
  std::vector<Tensor> due = update.tensors;
  adjust(due, context.load_state(feedback_key).value_or(Payload()), 1);
  // All sites draw the same random places, so that their values can be summed under masks.
  std::vector<Tensor> sent = compress(due, how, context.round_seed("sparsify"), packed);
  adjust(due, {.tensors = expand(sent, packed)}, -1);
  std::erase_if(due, [](const Tensor& tensor) { return !is_floating(tensor.dtype()) || !tensor.finite(); });
  context.save_state(feedback_key, {.tensors = std::move(due)});
  return sent;
}

ResultRelease::Parcel ResultRelease::pack(Payload& result, TaskContext& context) const {
  const PrivacyGuard::Protection protection = guard_.screen(result, context.task());
  if (setup_.terms.results && result.kind == PayloadKind::metrics) coarsen_scores(result);
  const Payload& model = *context.task_data();
  const bool is_update = result.kind <= PayloadKind::weight_diff && !model.tensors.empty();
  if (!is_update || !(setup_.terms.task_data || setup_.terms.results || protection.masked))
    return {encode_result(result, context), protection};
  // The server adds the difference to its own model, of which the site may have had only an approximation.
  Payload update = to_difference(model, result);
  PackedList packed;
  if (setup_.terms.results) update.tensors = compressed(update, context, packed);
  return {encode_result(update, context, packed), protection};
}

void ResultRelease::release(Parcel& parcel, const proto::Task& task) const {
  if (parcel.protection.noise)
    ledger_.charge(task, {*parcel.protection.noise, run_.datasets_used(), policy_.privacy_budget}, parcel.answer);
}

std::optional<ResultRelease::Parcel> ResultRelease::released(const proto::Task& task) const {
  auto answer = ledger_.find(task);
  if (!answer) return std::nullopt;
  // Which controller the task names is the server's word, and a result that was to be masked must stay so.
  const bool masked = policy_.require_secure_aggregation || setup_.terms.secure_for(task.controller());
  return Parcel{std::move(*answer), {.masked = masked}};
}

std::string ResultRelease::key_of(const proto::Task& task, const Bytes& tensors) const {
  if (!setup_.terms.secure_for(task.controller())) return task.key();
  return digest_of({fmt::format("{} {} {} {} {} {}", job_, task.controller(), task.round(), task.rounds(), task.step(),
                                task.retunes()),
                    task.name(), task.head().SerializeAsString(), sha256(tensors)});
}

Answer ResultRelease::hold(Answer answer, const proto::Task& task) {
  const auto terms = setup_.terms.secure_for(task.controller());
  if (!terms) throw Error("the task's controller does not aggregate securely");
  const std::string round = fmt::format("{}-{}", task.controller(), task.round());
  proto::PayloadHead plain = answer.message.head();
  plain.clear_packed();
  masker_ = std::make_unique<secure::Masker>(
      secure::Masker::Setup{.kit = *setup_.kit,
                            .site = site_,
                            .terms = *terms,
                            .task = task.key(),
                            .state = task.state(),
                            .record = setup_.workspace / "jobs" / job_ / "survivors" / site_ / round,
                            .shared_certificates = simulated_},
      decode_payload(plain, answer.tensors.lazily_joined()));
  answer.tensors = encode_tensors(masker_->advert().tensors);
  return answer;
}

Answer ResultRelease::take_step(const std::string& task, const Payload& data) {
  if (!masker_) throw Error("the site's worker has started again, and has lost its keys for this sum");
  const Payload reply = masker_->answer(task, data);
  Answer answer{.tensors = encode_tensors(reply.tensors)};
  *answer.message.mutable_head() = encode_head(reply);
  return answer;
}

}  // namespace muster
