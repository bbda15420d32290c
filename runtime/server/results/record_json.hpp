#pragma once

#include <string>

#include <nlohmann/json.hpp>

#include <muster/payload.hpp>

#include "store/records.pb.h"

namespace muster {

using Json = nlohmann::json;

/// Text from sites and users need not be valid UTF-8, and JSON must be.
std::string dump(const Json& json, int indent = -1);

Json metadata_json(const Metadata& metadata);
Json metrics_json(const google::protobuf::RepeatedPtrField<proto::MetricGroup>& groups);
/// The names of the groups that hold means of the sites' values.
Json averaged_json(const google::protobuf::RepeatedPtrField<proto::MetricGroup>& groups);
Json best_json(const google::protobuf::RepeatedPtrField<proto::Checkpoint::Best>& kept);
Json spending_json(const proto::Spending& spent);
/// A line of rounds.jsonl.
Json attempt_json(const proto::RoundRecord& attempt);

}  // namespace muster
