#pragma once

#include <memory>
#include <string>
#include <vector>

#include <muster/controller.hpp>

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
  /// The size of the tensors before compression. The limit on a result's size is a multiple of it.
  std::size_t plain_bytes = 0;
  /// What compression spares each fetch.
  std::int64_t saved_bytes = 0;

  /// Fills in `message` and `tensors`, and with them the task's key. `sent` are the tensors in the form that they
  /// travel in, and `packed` says how they decode to those of `data`.
  void encode(TensorEncoder& encoder, const std::string& job, const std::string& server, const Metadata& properties,
              const std::vector<Tensor>& sent, const PackedList& packed = {});
};

/// Where a fetch goes on, if its sender has a part of this task's tensors already.
inline std::size_t resume_offset(const proto::Fetch& fetch, const proto::Task& task) {
  return fetch.have_digest() == task.digest() ? std::min(fetch.have_bytes(), task.size()) : 0;
}

/// As in: task "train" in round 3.
std::string describe(const TaskInfo& task);

}  // namespace muster
