#pragma once

#include "wire/http.hpp"
#include "wire/messages.pb.h"

namespace muster {

/// The last task's tensors, whole or in part, so that the same ones are not fetched twice and a cut transfer goes on.
class TensorCache {
 public:
  void describe_in(proto::Fetch& request) const {
    request.set_have_digest(digest_);
    request.set_have_bytes(received_);
  }

  /// Whether more has arrived than `request` has said was here.
  bool has_more_than(const proto::Fetch& request) const { return received_ > 0 && received_ != request.have_bytes(); }

  /// Reads what the reply has of the task's tensors, and returns all of them.
  Bytes receive(const proto::Task& task, Incoming& reply) {
    if (task.size() == 0) return {};
    if (task.digest() != digest_ || received_ + reply.remaining() != tensors_.size()) {
      // The old tensors go first, so that the new ones can have their memory.
      *this = {};
      tensors_ = Bytes::allocate(reply.remaining());
      digest_ = task.digest();
    }
    while (reply.remaining() > 0) {
      const std::size_t count = std::min(reply.remaining(), std::size_t{256} << 10U);
      reply.read(tensors_.edit().subspan(received_, count));
      received_ += count;
    }
    return tensors_;
  }

 private:
  std::string digest_;
  Bytes tensors_;
  std::size_t received_ = 0;
};

}  // namespace muster
