#pragma once

#include "client/streams.hpp"
#include "core/tensor/byte_ranges.hpp"
#include "wire/messages.pb.h"

namespace muster {

/// The last task's tensors, whole or in part. The next task's are made from them and what the server sends, so tensors
/// that have not changed are not fetched again, and a cut transfer goes on. They lie in the thread's spool if it has
/// one.
class TensorCache {
 public:
  explicit TensorCache(Streams& streams) : streams_(streams) {}

  /// Says what is here, and how many streams there are for the rest. Throws as a call does.
  void describe_in(proto::Fetch& request, const std::stop_token& stop) const;
  /// Grows with each byte that arrives.
  std::size_t progress() const { return progress_; }
  /// Reads what the reply to `request` has of the task's tensors, fetches the other streams, and returns all of them.
  Bytes receive(const proto::Fetch& request, const proto::Task& task, Incoming& reply, const std::stop_token& stop);

 private:
  /// Counts in `stored` what has arrived, also if it throws.
  void store(const ByteRanges& ranges, Incoming& reply, std::size_t& stored);

  Streams& streams_;
  std::string digest_;
  Bytes tensors_;
  ByteRanges lacking_;
  std::size_t progress_ = 0;
};

}  // namespace muster
