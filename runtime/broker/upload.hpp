#pragma once

#include <cstdint>
#include <memory>
#include <mutex>

#include "core/base/spool.hpp"
#include "wire/http.hpp"

namespace muster {

/// The tensors of one result, arriving over one request or several.
class Upload {
 public:
  Upload(std::uint64_t id, std::size_t size, Spool& spool) : id_(id), size_(size), slot_(spool.reserve(size)) {}

  bool is(std::uint64_t id, std::size_t size) const { return id == id_ && size == size_; }
  /// Stores the blob of `request` if it starts where the upload stands, and returns how many bytes are now here.
  /// A later call takes over from one whose connection still hangs. What arrived before an exception stays.
  std::size_t receive(std::size_t offset, Incoming& request);
  Bytes contents() const { return Spool::Slot::contents(slot_); }

 private:
  const std::uint64_t id_;
  const std::size_t size_;
  const std::shared_ptr<Spool::Slot> slot_;
  std::mutex mutex_;
  std::size_t received_ = 0;
  std::uint64_t turn_ = 0;
};

}  // namespace muster
