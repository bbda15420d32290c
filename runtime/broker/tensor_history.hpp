#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/tensor/byte_ranges.hpp"

namespace muster {

/// When each part of a task's tensors last changed, among the job's latest tasks.
struct TensorChanges {
  struct Part {
    std::size_t end = 0;
    /// The number of the last task that has changed it.
    std::size_t changed_in = 0;
  };
  std::vector<Part> parts;
  /// Of those tasks' tensors, with this task's last. The first has the number `first`.
  std::vector<std::string> digests;
  std::size_t first = 0;

  /// The bytes that may differ from the tensors with this digest. Those are all, unless the digest is known.
  ByteRanges since(const std::string& digest) const;
};

/// Follows the tensors of a job's tasks, so that a site that has an earlier task's fetches only those that differ. It
/// starts afresh when their sizes change, and with the process. For one thread at a time.
class TensorHistory {
 public:
  /// Each tensor is a part of `tensors`. Returns null for tensors that are too small to be worth it.
  std::shared_ptr<const TensorChanges> add(const Blob& tensors, const std::string& digest);

 private:
  Blob last_;
  std::shared_ptr<const TensorChanges> changes_;
};

}  // namespace muster
