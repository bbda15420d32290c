#include "server/job_state.hpp"

#include "core/digest.hpp"
#include "core/payload_codec.hpp"
#include "core/safetensors.hpp"
#include "wire/kit.hpp"

namespace muster {
namespace {

void add_member(StoredMembers& members, const std::string& site, const std::string& version) {
  auto& member = *members.Add();
  member.set_site(site);
  member.set_state(version);
}

proto::BlobRef& file_at(proto::Checkpoint& checkpoint, const std::string& path) {
  const auto old = std::ranges::find(*checkpoint.mutable_files(), path, &proto::Checkpoint::File::path);
  auto& file = old == checkpoint.mutable_files()->end() ? *checkpoint.add_files() : *old;
  file.set_path(path);
  return *file.mutable_blob();
}

std::string checked_name(const std::string& name) {
  if (!valid_name(name)) throw Error(fmt::format("a personal model cannot be named \"{}\"", name));
  return name;
}

}  // namespace

google::protobuf::RepeatedPtrField<proto::MetricGroup> encode_groups(const MetricGroups& groups,
                                                                     const std::set<std::string>& averaged) {
  google::protobuf::RepeatedPtrField<proto::MetricGroup> encoded;
  for (const auto& [name, metrics] : groups) {
    proto::MetricGroup& group = *encoded.Add();
    group.set_name(name);
    group.set_averaged(averaged.contains(name));
    *group.mutable_metrics() = encode_metrics(metrics);
  }
  return encoded;
}

Metrics decode_group(const proto::MetricGroup& group) {
  Metrics metrics;
  for (const auto& metric : group.metrics()) metrics[metric.name()] = metric.value();
  return metrics;
}

std::string state_of(const StoredMembers& members, const std::string& site) {
  const auto found = std::ranges::lower_bound(members, site, {}, &proto::Checkpoint::Member::site);
  return found != members.end() && found->site() == site ? found->state() : "";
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
  for (const auto& group : checkpoint.metrics()) {
    state.metrics[group.name()] = decode_group(group);
    if (group.averaged()) state.averaged.insert(group.name());
  }
  for (const auto& file : checkpoint.files())
    if (const std::string name = std::filesystem::path(file.path()).stem(); file.path() == personal_path(name))
      state.personal[name] = parse_safetensors(archive.blobs().open_verified(file.blob()));
  return state;
}

void JobState::keep_best(const std::string& group, const Metrics& scores) {
  const auto old =
      std::ranges::find(*stored.mutable_best(), group, [](const auto& best) { return best.group().name(); });
  auto& best = old == stored.mutable_best()->end() ? *stored.add_best() : *old;
  best.Clear();
  best.set_sequence(stored.sequence() + 1);
  *best.mutable_group() = encode_groups({{group, scores}})[0];
  for (const auto& [site, version] : members)
    if (!version.empty()) add_member(*best.mutable_members(), site, version);
  if (!model.tensors.empty()) sort_for_storage(new_models[best_path(group)] = model.tensors);
  for (const auto& [name, own] : personal) new_models[fmt::format("best/{}/{}.safetensors", group, name)] = own;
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
  for (const auto& [path, contents] : std::exchange(new_files, {}))
    file_at(stored, path) = blobs.put(contents, sha256(contents));
  for (const auto& [path, kept] : std::exchange(new_models, {})) {
    const EncodedTensors& best = encoder.encode(kept);
    file_at(stored, path) = best.digest == stored.model().sha256() ? stored.model() : blobs.put(best.blob, best.digest);
  }
  for (auto& [name, own] : personal) {
    sort_for_storage(own);
    const Blob blob = encode_tensors(own);
    proto::BlobRef& file = file_at(stored, personal_path(checked_name(name)));
    if (const std::string digest = sha256(blob); digest != file.sha256()) file = blobs.put(blob, digest);
  }
  stored.clear_members();
  for (const auto& [site, version] : members) add_member(*stored.mutable_members(), site, version);
  *stored.mutable_metrics() = encode_groups(metrics, averaged);
  archive.commit(stored, attempt, policy);
}

}  // namespace muster
