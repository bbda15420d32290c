#include "server/jobs/checkpoints.hpp"

#include <future>

#include <fmt/format.h>

#include <muster/safetensors.hpp>

#include "core/base/digest.hpp"
#include "core/tensor/payload_codec.hpp"
#include "core/tensor/safetensors.hpp"
#include "wire/kit.hpp"

namespace muster {
namespace {

proto::BlobRef& file_at(proto::Checkpoint& checkpoint, const std::string& path) {
  const auto old = std::ranges::find(*checkpoint.mutable_files(), path, &proto::Checkpoint::File::path);
  auto& file = old == checkpoint.mutable_files()->end() ? *checkpoint.add_files() : *old;
  file.set_path(path);
  return *file.mutable_blob();
}

/// The participant whose personal model lies at this path, if one does.
std::optional<std::string> personal_owner(const std::string& path) {
  std::string name = std::filesystem::path(path).stem();
  return path == personal_path(name) ? std::optional(std::move(name)) : std::nullopt;
}

std::string checked_name(const std::string& name) {
  if (!valid_name(name)) throw Error(fmt::format("a personal model cannot be named \"{}\"", name));
  return name;
}

/// From this size on, hashing is worth a thread of its own, and sending ahead a request.
constexpr std::size_t large_blob = std::size_t{4} << 20U;

/// Stores a blob while `hash` works out its digest.
proto::BlobRef put_while(const BlobFolder& blobs, const Blob& blob, const std::function<std::string()>& hash) {
  if (blob.size() < large_blob) return blobs.put(blob, hash());
  std::future<std::string> digest = std::async(std::launch::async, hash);
  proto::BlobRef stored = blobs.put(blob, "");
  stored.set_sha256(digest.get());
  return stored;
}

void store_model(const BlobFolder& blobs, JobState& state, TensorEncoder& encoder, const SendAhead& send_ahead) {
  const auto hash = [&] {
    const EncodedTensors& encoded = encoder.encode(state.model.tensors);
    if (send_ahead && encoded.blob.size() >= large_blob) send_ahead(encoded);
    return encoded.digest;
  };
  proto::BlobRef& model = *state.stored.mutable_model();
  if (!encoder.remembers(state.model.tensors) && bytes_in(state.model.tensors) >= large_blob) {
    model = put_while(blobs, encode_tensors(state.model.tensors), hash);
  } else if (const std::string digest = hash(); digest != model.sha256()) {
    model = blobs.put(encoder.encode(state.model.tensors).blob, digest);
  }
}

}  // namespace

JobState restore_state(const JobArchive& archive, const proto::Checkpoint& checkpoint) {
  JobState state{.stored = checkpoint,
                 .model = decode_payload(checkpoint.model_head(), archive.blobs().open_verified(checkpoint.model()))};
  if (checkpoint.has_state())
    state.components = DurableState::decode(archive.blobs().open_verified(checkpoint.state()));
  for (const auto& member : checkpoint.members()) {
    state.members.emplace(member.site(), member.state());
    if (member.external()) state.external.insert(member.site());
  }
  for (const auto& group : checkpoint.metrics()) {
    state.metrics[group.name()] = decode_group(group);
    if (group.averaged()) state.averaged.insert(group.name());
  }
  for (const auto& file : checkpoint.files())
    if (const auto owner = personal_owner(file.path()))
      state.personal[*owner] = parse_safetensors(archive.blobs().open_verified(file.blob()));
  return state;
}

void commit_state(JobArchive& archive, JobState& state, TensorEncoder& encoder, const proto::RoundRecord* attempt,
                  const RoundPolicy& policy, const SendAhead& send_ahead) {
  archive.require_folder();
  proto::Checkpoint& stored = state.stored;
  const BlobFolder& blobs = archive.blobs();
  // The next round must see the model just as it would after a restart.
  sort_for_storage(state.model.tensors);
  store_model(blobs, state, encoder, send_ahead);
  if (!stored.preferred_best().empty() && stored.preferred_over().empty())
    stored.set_preferred_over(stored.model().sha256());
  *stored.mutable_model_head() = encode_head(state.model);
  if (std::exchange(state.components.changed, false)) {
    const Blob blob = state.components.encode();
    *stored.mutable_state() = put_while(blobs, blob, [&] { return sha256(blob); });
  }
  for (const auto& [path, contents] : std::exchange(state.new_files, {}))
    file_at(stored, path) = blobs.put(contents, sha256(contents));
  for (const auto& [path, kept] : std::exchange(state.new_models, {})) {
    const EncodedTensors& best = encoder.encode(kept);
    file_at(stored, path) = best.digest == stored.model().sha256() ? stored.model() : blobs.put(best.blob, best.digest);
  }
  google::protobuf::erase_if(*stored.mutable_files(), [&](const proto::Checkpoint::File& file) {
    const auto owner = personal_owner(file.path());
    return owner && !state.personal.contains(*owner);
  });
  for (auto& [name, own] : state.personal) {
    sort_for_storage(own);
    const Blob blob = encode_tensors(own);
    proto::BlobRef& file = file_at(stored, personal_path(checked_name(name)));
    if (const std::string digest = sha256(blob); digest != file.sha256()) file = blobs.put(blob, digest);
  }
  stored.clear_members();
  for (const auto& [site, version] : state.members) add_member(*stored.mutable_members(), site, version);
  for (auto& member : *stored.mutable_members()) member.set_external(state.external.contains(member.site()));
  *stored.mutable_metrics() = encode_groups(state.metrics, state.averaged);
  archive.commit(stored, attempt, policy);
}

}  // namespace muster
