#include "core/tensor/payload_codec.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "core/tensor/compression.hpp"
#include "core/tensor/safetensors.hpp"

namespace muster {

Entries encode_entries(const Metadata& metadata) {
  Entries entries;
  for (const auto& [key, value] : metadata) {
    proto::Entry& entry = *entries.Add();
    entry.set_key(key);
    if (const auto* flag = std::get_if<bool>(&value))
      entry.set_flag(*flag);
    else if (const auto* integer = std::get_if<std::int64_t>(&value))
      entry.set_integer(*integer);
    else if (const auto* number = std::get_if<double>(&value))
      entry.set_number(*number);
    else
      entry.set_text(std::get<std::string>(value));
  }
  return entries;
}

Metadata decode_entries(const Entries& entries) {
  Metadata metadata;
  for (const proto::Entry& entry : entries) {
    Value& value = metadata[entry.key()];
    switch (entry.value_case()) {
      case proto::Entry::kFlag: value = entry.flag(); break;
      case proto::Entry::kInteger: value = entry.integer(); break;
      case proto::Entry::kNumber: value = entry.number(); break;
      case proto::Entry::kText: value = entry.text(); break;
      default: throw Error(fmt::format("the entry \"{}\" has no value", entry.key()));
    }
  }
  return metadata;
}

google::protobuf::RepeatedPtrField<proto::Metric> encode_metrics(const Metrics& metrics) {
  google::protobuf::RepeatedPtrField<proto::Metric> encoded;
  for (const auto& [name, value] : metrics) {
    proto::Metric& metric = *encoded.Add();
    metric.set_name(name);
    metric.set_value(value);
  }
  return encoded;
}

proto::PayloadHead encode_head(const Payload& payload) {
  if (payload.kind == PayloadKind::sparse_diff)
    throw Error("only a task's result can be a sparse_diff; to_difference makes it dense");
  proto::PayloadHead head;
  head.set_kind(static_cast<std::uint32_t>(payload.kind));
  head.set_samples(payload.samples);
  if (payload.weight) head.set_weight(*payload.weight);
  *head.mutable_metrics() = encode_metrics(payload.metrics);
  *head.mutable_meta() = encode_entries(payload.meta);
  *head.mutable_cookies() = encode_entries(payload.cookies);
  head.mutable_withheld()->Assign(payload.withheld.begin(), payload.withheld.end());
  return head;
}

Payload decode_head(const proto::PayloadHead& head) {
  if (head.kind() > static_cast<std::uint32_t>(PayloadKind::custom))
    throw Error(fmt::format("the payload is of the unknown kind {}", head.kind()));
  Payload payload{.kind = static_cast<PayloadKind>(head.kind()),
                  .samples = head.samples(),
                  .meta = decode_entries(head.meta()),
                  .cookies = decode_entries(head.cookies()),
                  .withheld = {head.withheld().begin(), head.withheld().end()}};
  if (head.has_weight()) {
    if (std::clamp(head.weight(), 0.0, 1e100) != head.weight() || std::isnan(head.weight()))
      throw Error(fmt::format("the payload's weight must be from 0 to 1e100, not {}", head.weight()));
    payload.weight = head.weight();
  }
  for (const proto::Metric& metric : head.metrics()) payload.metrics[metric.name()] = metric.value();
  return payload;
}

Blob encode_tensors(const std::vector<Tensor>& tensors) {
  return tensors.empty() ? Blob() : encode_safetensors({.tensors = tensors});
}

Payload decode_payload(const proto::PayloadHead& head, const Bytes& tensors) {
  Payload payload = decode_head(head);
  try {
    if (tensors.size() > 0) payload.tensors = decode_safetensors(tensors).tensors;
  } catch (const Error& error) {
    throw Error(fmt::format("the tensors are not valid safetensors: {}", error.what()));
  }
  payload.tensors = expand(payload.tensors, head.packed());
  return payload;
}

}  // namespace muster
