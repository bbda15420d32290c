#pragma once

#include <string>
#include <vector>

#include <muster/payload.hpp>

#include "core/base/blob.hpp"
#include "core/tensor/payload.pb.h"

namespace muster {

using Entries = google::protobuf::RepeatedPtrField<proto::Entry>;

Entries encode_entries(const Metadata& metadata);
google::protobuf::RepeatedPtrField<proto::Metric> encode_metrics(const Metrics& metrics);
proto::PayloadHead encode_head(const Payload& payload);
/// Empty if there are no tensors.
Blob encode_tensors(const std::vector<Tensor>& tensors);

// These throw Error, naming the fault.
Metadata decode_entries(const Entries& entries);
Payload decode_head(const proto::PayloadHead& head);
Payload decode_payload(const proto::PayloadHead& head, const Bytes& tensors);

}  // namespace muster
