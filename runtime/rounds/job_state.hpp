#pragma once

#include <map>
#include <set>
#include <string>

#include "core/tensor/durable_state.hpp"
#include "store/records.pb.h"

namespace muster {

/// A job's sites, each with the version of its durable state.
using Members = std::map<std::string, std::string>;

using MetricGroups = std::map<std::string, Metrics>;
google::protobuf::RepeatedPtrField<proto::MetricGroup> encode_groups(const MetricGroups& groups,
                                                                     const std::set<std::string>& averaged = {});

Metrics decode_group(const proto::MetricGroup& group);

using StoredMembers = google::protobuf::RepeatedPtrField<proto::Checkpoint::Member>;
void add_member(StoredMembers& members, const std::string& site, const std::string& version);
/// The version of a site's state. `members` is in order of name.
std::string state_of(const StoredMembers& members, const std::string& site);
/// The name of a group of metrics becomes that of a file. Returns it, or throws Error if it cannot.
std::string checked_group(const std::string& group);

inline std::string best_path(const std::string& group) { return "best/" + group + ".safetensors"; }

inline std::string best_path(const std::string& group, const std::string& participant) {
  return best_path(group + "/" + participant);
}
inline std::string personal_path(const std::string& name) { return "personal/" + name + ".safetensors"; }

using Leaves = google::protobuf::RepeatedPtrField<proto::Checkpoint::Leave>;
Leaves encode_leaves(const std::map<std::string, std::string>& sentence_by_site);
/// The first few of the sentences that say why sites have left, each once.
std::vector<std::string> sentences_of(const Leaves& leaves);
/// Those, and then the job's other warnings.
std::vector<std::string> warnings_of(const proto::Checkpoint& checkpoint);

/// What a job's rounds have appended, by key. See Round::append.
using Appended = std::map<std::string, std::string>;
void add_appended(Appended& all, const proto::RoundRecord& round);
/// The checkpoint's files of parts, by path. `appended` is of the rounds up to it.
std::map<std::string, Bytes> files_of_parts(const proto::Checkpoint& checkpoint, const Appended& appended);

/// A checkpoint as the running job holds it. An attempt at a round changes a copy, which is cheap to make.
struct JobState {
  /// Where the job stands, and the blobs as they were last stored.
  proto::Checkpoint stored;
  Payload model;
  DurableState components;
  Members members;
  /// The members that only score models.
  std::set<std::string> external;
  /// Files for the result folder that have yet to be stored.
  std::map<std::string, Bytes> new_files;
  /// The best models that have yet to be stored, by path.
  std::map<std::string, std::vector<Tensor>> new_models;
  MetricGroups metrics;
  /// The groups that hold means of the sites' values.
  std::set<std::string> averaged;
  std::map<std::string, std::vector<Tensor>> personal;

  /// The rest is not stored. Whether the model has been seen to have no infinity.
  bool is_finite = false;
  /// In how many rounds in a row a quorum has been met without each site.
  std::map<std::string, int> outrun;
  /// The controller whose cohort has keys for its masks, and that cohort. See Round::agree_on_masks.
  std::pair<int, std::vector<std::string>> keyed;

  /// Notes the model and the sites' states, as they are now, as the best of `group`.
  void keep_best(const std::string& group, const Metrics& scores);
  /// Null if the group has none.
  proto::Checkpoint::Best* best_of(const std::string& group);
  /// See Round::record_best.
  void record_best(const std::string& group, const std::string& split, const Metrics& scores);
  /// Returns false if it has that sentence already, or too many others.
  bool add_warning(const std::string& sentence);
};

}  // namespace muster
