#include "rounds/job_state.hpp"

#include "core/tensor/payload_codec.hpp"
#include "core/tensor/safetensors.hpp"
#include "wire/kit.hpp"

namespace muster {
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

void add_member(StoredMembers& members, const std::string& site, const std::string& version) {
  auto& member = *members.Add();
  member.set_site(site);
  member.set_state(version);
}

std::string checked_group(const std::string& group) {
  if (!valid_name(group))
    throw Error(fmt::format("a group of metrics cannot be named \"{}\": use letters, digits and - _ . @", group));
  return group;
}

std::string state_of(const StoredMembers& members, const std::string& site) {
  const auto found = std::ranges::lower_bound(members, site, {}, &proto::Checkpoint::Member::site);
  return found != members.end() && found->site() == site ? found->state() : "";
}

Leaves encode_leaves(const std::map<std::string, std::string>& sentence_by_site) {
  Leaves leaves;
  for (const auto& [site, sentence] : sentence_by_site) {
    auto& leave = *leaves.Add();
    leave.set_site(site);
    leave.set_sentence(sentence);
  }
  return leaves;
}

std::vector<std::string> sentences_of(const Leaves& leaves) {
  std::vector<std::string> sentences;
  for (const auto& leave : leaves)
    if (sentences.size() < 10 && std::ranges::find(sentences, leave.sentence()) == sentences.end())
      sentences.push_back(leave.sentence());
  return sentences;
}

std::vector<std::string> warnings_of(const proto::Checkpoint& checkpoint) {
  std::vector<std::string> sentences = sentences_of(checkpoint.leaves());
  sentences.insert(sentences.end(), checkpoint.warnings().begin(), checkpoint.warnings().end());
  return sentences;
}

void add_appended(Appended& all, const proto::RoundRecord& round) {
  for (const auto& [key, bytes] : round.appended()) all[key] += bytes;
}

std::map<std::string, Bytes> files_of_parts(const proto::Checkpoint& checkpoint, const Appended& appended) {
  std::map<std::string, Bytes> files;
  for (const auto& [path, file] : checkpoint.files_of_parts()) {
    std::string contents;
    for (const auto& part : file.parts()) {
      contents += part.text();
      if (appended.contains(part.key())) contents += appended.at(part.key());
    }
    files[path] = Bytes::copy_of(contents);
  }
  return files;
}

bool JobState::add_warning(const std::string& sentence) {
  constexpr int most = 30;
  const std::string cut = sentence.substr(0, 1000);
  if (stored.warnings_size() > most || std::ranges::count(stored.warnings(), cut) > 0) return false;
  stored.add_warnings(
      stored.warnings_size() < most ? cut : "there are more warnings than these; rounds.jsonl has each site's");
  return true;
}

proto::Checkpoint::Best* JobState::best_of(const std::string& group) {
  const auto found =
      std::ranges::find(*stored.mutable_best(), group, [](const auto& best) { return best.group().name(); });
  return found == stored.mutable_best()->end() ? nullptr : &*found;
}

void JobState::record_best(const std::string& group, const std::string& split, const Metrics& scores) {
  proto::Checkpoint::Best* best = best_of(group);
  if (best == nullptr) throw Error(fmt::format("there is no best model of \"{}\"", group));
  google::protobuf::erase_if(*best->mutable_other_splits(),
                             [&](const auto& other) { return split == group || other.name() == split; });
  *(split == group ? best->mutable_group() : best->add_other_splits()) = encode_groups({{split, scores}})[0];
}

void JobState::keep_best(const std::string& group, const Metrics& scores) {
  auto& best = best_of(group) != nullptr ? *best_of(group) : *stored.add_best();
  best.Clear();
  best.set_sequence(stored.sequence() + 1);
  *best.mutable_group() = encode_groups({{group, scores}})[0];
  for (const auto& [site, version] : members)
    if (!version.empty()) add_member(*best.mutable_members(), site, version);
  if (!model.tensors.empty()) sort_for_storage(new_models[best_path(group)] = model.tensors);
  for (const auto& [name, own] : personal) new_models[best_path(group, name)] = own;
}

}  // namespace muster
