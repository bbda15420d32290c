#pragma once

#include <memory>
#include <string>
#include <vector>

#include <muster/controller.hpp>

#include "broker/tensor_history.hpp"
#include "core/base/blob.hpp"
#include "core/tensor/compression.hpp"
#include "wire/messages.pb.h"

namespace muster {

struct EncodedTensors {
  Blob blob;
  std::string digest;
};

/// Remembers its last encoding, so that a model is hashed once to be evaluated, committed and trained from.
class TensorEncoder {
 public:
  const EncodedTensors& encode(const std::vector<Tensor>& tensors);
  /// Whether encode() would cost nothing.
  bool remembers(const std::vector<Tensor>& tensors) const;

 private:
  std::vector<Tensor> tensors_;
  EncodedTensors encoded_;
};

/// A task, filtered and encoded, as any number of sites fetch it.
struct PostedTask {
  TaskInfo info;
  Payload data;
  Acceptance accept;
  bool collect_late = false;
  bool masked = false;
  /// Whether the state that a site saves in it counts.
  bool keeps_state = true;
  /// All of the message but what differs by site.
  proto::Task message;
  Blob tensors;
  /// Null if nothing is known of how they differ from earlier tasks'.
  std::shared_ptr<const TensorChanges> changes;
  /// The size of the tensors before compression. The limit on a result's size is a multiple of it.
  std::size_t plain_bytes = 0;
  /// What compression spares each fetch.
  std::int64_t saved_bytes = 0;

  /// Fills in `message` and `tensors`, and with them the task's key. `sent` are the tensors in the form that they
  /// travel in, and `packed` says how they decode to those of `data`.
  void encode(TensorEncoder& encoder, const std::string& job, const std::string& server, const Metadata& properties,
              const std::vector<Tensor>& sent, const PackedList& packed = {});
  /// The bytes of the tensors that the sender of `fetch` does not have. Throws InputError.
  ByteRanges lacking_at(const proto::Fetch& fetch) const;
};

/// What the reply to `fetch` carries of a task's tensors: the first stream's stretch of those that `task` says it
/// lacks.
Blob first_stream(const Blob& tensors, const proto::Task& task, const proto::Fetch& fetch);

/// As in: task "train" in round 3.
std::string describe(const TaskInfo& task);

}  // namespace muster
