#include "broker/posted_task.hpp"

#include <fmt/format.h>

#include "core/base/digest.hpp"
#include "core/tensor/payload_codec.hpp"
#include "wire/routes.hpp"

namespace muster {

bool TensorEncoder::remembers(const std::vector<Tensor>& tensors) const {
  const auto same = [](const Tensor& a, const Tensor& b) {
    return a.bytes().same_as(b.bytes()) && a.name() == b.name() && a.dtype() == b.dtype() && a.shape() == b.shape();
  };
  return !encoded_.digest.empty() && std::ranges::equal(tensors, tensors_, same);
}

const EncodedTensors& TensorEncoder::encode(const std::vector<Tensor>& tensors) {
  if (!remembers(tensors)) {
    const Blob blob = encode_tensors(tensors);
    encoded_ = {blob, sha256(blob)};
    tensors_ = tensors;
  }
  return encoded_;
}

void PostedTask::encode(TensorEncoder& encoder, const std::string& job, const std::string& server,
                        const Metadata& properties, const std::vector<Tensor>& sent, const PackedList& packed) {
  *message.mutable_head() = encode_head(data);
  *message.mutable_head()->mutable_packed() = packed;
  const EncodedTensors& encoded = encoder.encode(sent);
  tensors = encoded.blob;
  plain_bytes = packed.empty() ? tensors.size() : encode_tensors(data.tensors).size();
  saved_bytes = static_cast<std::int64_t>(plain_bytes - tensors.size());
  message.set_name(info.name);
  message.set_controller(info.controller);
  message.set_round(info.round);
  message.set_rounds(info.rounds);
  message.set_step(info.step);
  message.set_digest(encoded.digest);
  message.set_size(tensors.size());
  message.set_plain_size(plain_bytes);
  message.mutable_peer()->set_job(job);
  *message.mutable_peer()->mutable_properties() = encode_entries(properties);
  if (const std::size_t size = message.ByteSizeLong(); size > max_metadata_bytes)
    throw Error(fmt::format("the task has {} bytes of metadata, and the limit is {}; put large data into tensors", size,
                            max_metadata_bytes));
  // The key covers all of the above, and neither the attempt nor which server hands the task out.
  message.set_key(sha256(message.SerializeAsString()));
  message.mutable_peer()->set_sender(server);
  message.set_attempt(info.attempt);
}

ByteRanges PostedTask::lacking_at(const proto::Fetch& fetch) const {
  if (fetch.have_digest() == message.digest()) return ByteRanges::parse(fetch.lacking(), tensors.size());
  return changes && fetch.lacking().empty() ? changes->since(fetch.have_digest()) : ByteRanges(0, tensors.size());
}

Blob first_stream(const Blob& tensors, const proto::Task& task, const proto::Fetch& fetch) {
  const ByteRanges lacking = ByteRanges::parse(task.lacking(), tensors.size());
  return lacking.slice(0, stream_start(lacking.size(), streams_for(lacking.size(), fetch.streams()), 1)).pick(tensors);
}

std::string describe(const TaskInfo& task) { return fmt::format("task \"{}\" in round {}", task.name, task.round); }

}  // namespace muster
