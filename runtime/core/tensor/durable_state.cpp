#include "core/tensor/durable_state.hpp"

#include <fmt/format.h>

#include "core/base/digest.hpp"
#include "core/tensor/payload_codec.hpp"
#include "core/tensor/safetensors.hpp"

namespace muster {
namespace {

/// The key of the file's metadata that holds a StateIndex, in hexadecimal. Its number is the format's version.
constexpr const char* index_key = "muster.state.2";
/// Version 1 has no marks.
constexpr const char* first_index_key = "muster.state.1";

std::string stored_name(int entry, const std::string& tensor) { return fmt::format("{}/{}", entry, tensor); }

}  // namespace

Blob DurableState::encode() const {
  TensorFile file;
  proto::StateIndex index;
  for (const auto& [key, payload] : entries) {
    const int number = index.entries_size();
    auto& entry = *index.add_entries();
    entry.set_key(key);
    *entry.mutable_head() = encode_head(payload);
    if (marks.contains(key)) *entry.mutable_mark() = marks.at(key);
    for (const Tensor& tensor : payload.tensors) {
      entry.add_tensors(tensor.name());
      file.tensors.push_back(tensor.renamed(stored_name(number, tensor.name())));
    }
  }
  file.metadata[index_key] = to_hex(index.SerializeAsString());
  return encode_safetensors(file);
}

DurableState DurableState::decode(const Bytes& bytes) {
  TensorFile file = decode_safetensors(bytes);
  proto::StateIndex index;
  const char* key = file.metadata.contains(index_key) ? index_key : first_index_key;
  if (!file.metadata.contains(key) || !index.ParseFromString(from_hex(file.metadata[key])))
    throw Error("it is not saved state that this version of Muster can read");
  const Payload stored{.tensors = std::move(file.tensors)};
  const auto tensors = stored.by_name();
  DurableState state;
  for (int number = 0; number < index.entries_size(); ++number) {
    const auto& entry = index.entries(number);
    Payload& payload = state.entries[entry.key()] = decode_head(entry.head());
    if (entry.has_mark()) state.marks[entry.key()] = entry.mark();
    for (const std::string& name : entry.tensors()) {
      const auto tensor = tensors.find(stored_name(number, name));
      if (tensor == tensors.end()) throw Error(fmt::format("it lacks the tensor \"{}\"", name));
      payload.tensors.push_back(tensor->second->renamed(name));
    }
  }
  return state;
}

}  // namespace muster
