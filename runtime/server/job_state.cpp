#include "server/job_state.hpp"

#include "core/digest.hpp"
#include "core/payload_codec.hpp"
#include "core/safetensors.hpp"

namespace muster {

google::protobuf::RepeatedPtrField<proto::MetricGroup> encode_groups(const MetricGroups& groups) {
  google::protobuf::RepeatedPtrField<proto::MetricGroup> encoded;
  for (const auto& [name, metrics] : groups) {
    proto::MetricGroup& group = *encoded.Add();
    group.set_name(name);
    *group.mutable_metrics() = encode_metrics(metrics);
  }
  return encoded;
}

Departures encode_departures(const std::map<std::string, std::string>& sentence_by_site) {
  Departures departures;
  for (const auto& [site, sentence] : sentence_by_site) {
    auto& departure = *departures.Add();
    departure.set_site(site);
    departure.set_sentence(sentence);
  }
  return departures;
}

std::vector<std::string> sentences_of(const Departures& departures) {
  std::vector<std::string> sentences;
  for (const auto& departure : departures)
    if (sentences.size() < 10 && std::ranges::find(sentences, departure.sentence()) == sentences.end())
      sentences.push_back(departure.sentence());
  return sentences;
}

JobState JobState::restore(const JobArchive& archive, const proto::Checkpoint& checkpoint) {
  JobState state{.stored = checkpoint,
                 .model = decode_payload(checkpoint.model_head(), archive.blobs().open_verified(checkpoint.model()))};
  if (checkpoint.has_state())
    state.components = DurableState::decode(archive.blobs().open_verified(checkpoint.state()));
  for (const auto& member : checkpoint.members()) state.members.emplace(member.site(), member.state());
  for (const auto& group : checkpoint.metrics())
    for (const auto& metric : group.metrics()) state.metrics[group.name()][metric.name()] = metric.value();
  return state;
}

void JobState::commit(JobArchive& archive, TensorEncoder& encoder, const proto::RoundRecord* attempt,
                      const RoundPolicy& policy) {
  const BlobFolder& blobs = archive.blobs();
  // The next round must see the model just as it would after a restart.
  sort_for_storage(model.tensors);
  const EncodedTensors& tensors = encoder.encode(model.tensors);
  if (tensors.digest != stored.model().sha256()) *stored.mutable_model() = blobs.put(tensors.blob, tensors.digest);
  *stored.mutable_model_head() = encode_head(model);
  if (std::exchange(components.changed, false)) {
    const Blob blob = components.encode();
    *stored.mutable_state() = blobs.put(blob, sha256(blob));
  }
  for (const auto& [path, contents] : std::exchange(new_files, {})) {
    const auto old = std::ranges::find(*stored.mutable_files(), path, &proto::Checkpoint::File::path);
    auto& file = old == stored.mutable_files()->end() ? *stored.add_files() : *old;
    file.set_path(path);
    *file.mutable_blob() = blobs.put(contents, sha256(contents));
  }
  stored.clear_members();
  for (const auto& [site, version] : members) {
    auto& member = *stored.add_members();
    member.set_site(site);
    member.set_state(version);
  }
  *stored.mutable_metrics() = encode_groups(metrics);
  archive.commit(stored, attempt, policy);
}

}  // namespace muster
