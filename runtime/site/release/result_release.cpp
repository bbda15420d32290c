#include "site/release/result_release.hpp"

#include "core/tensor/payload_codec.hpp"
#include "wire/routes.hpp"

namespace muster {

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

ResultRelease::ResultRelease(ReleaseSetup setup, const SitePolicy& policy, const ComponentHost& host,
                             const std::string& job, const std::string& site, bool simulated)
    : setup_(std::move(setup)),
      policy_(policy),
      host_(host),
      guard_(policy, setup_.terms, host, site),
      ledger_(ledger_folder(setup_.workspace, site), job, setup_.workspace / "jobs" / job / "released" / site,
              *setup_.disk),
      protocols_(site_protocols({.terms = setup_.terms,
                                 .job = job,
                                 .site = site,
                                 .folder = setup_.workspace / "jobs" / job,
                                 .kit = setup_.kit,
                                 .shared_certificates = simulated})) {
  guard_.check_job();
}

ResultRelease::Parcel ResultRelease::pack(Payload& result, TaskContext& context) const {
  const PrivacyGuard::Protection protection = guard_.screen(result, context.task());
  OutgoingResult outgoing{.payload = result, .release = protection.release};
  for (const auto& protocol : protocols_)
    if (protocol->applies_to(context.task().controller, protection.release)) protocol->pack(outgoing, context);
  if (protection.release == ReleaseKind::evaluation) result = outgoing.payload;
  return {encode_result(outgoing.payload, context, outgoing.packed), protection};
}

void ResultRelease::charge(Parcel& parcel, const proto::Task& task) const {
  if (parcel.protection.noise)
    ledger_.charge(task, {*parcel.protection.noise, host_.datasets_used(), policy_.privacy_budget}, parcel.answer);
}

void ResultRelease::seal(Answer& answer, ReleaseKind release, const proto::Task& task) {
  guard_.require_masks(release, task.name(), task.controller());
  for (const auto& protocol : protocols_)
    if (protocol->applies_to(task.controller(), release)) protocol->seal(task, answer.message.head(), answer.tensors);
}

std::optional<ResultRelease::Parcel> ResultRelease::charged(const proto::Task& task) const {
  auto answer = ledger_.find(task);
  // Only updates are noised.
  return answer ? std::optional(Parcel{std::move(*answer), {.release = ReleaseKind::update}}) : std::nullopt;
}

std::string ResultRelease::key_of(const proto::Task& task, const Bytes& tensors) const {
  for (const auto& protocol : protocols_)
    if (auto key = protocol->key_of(task, tensors)) return std::move(*key);
  return task.key();
}

SiteProtocol* ResultRelease::owner_of(const std::string& step) const {
  const auto owner = std::ranges::find_if(protocols_, [&](const auto& protocol) { return protocol->is_step(step); });
  return owner != protocols_.end() ? owner->get() : nullptr;
}

Answer ResultRelease::take_step(const std::string& task, const Payload& data) {
  const Payload reply = owner_of(task)->take_step(task, data);
  Answer answer{.tensors = encode_tensors(reply.tensors)};
  *answer.message.mutable_head() = encode_head(reply);
  return answer;
}

}  // namespace muster
