#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "core/base/spool.hpp"
#include "wire/http.hpp"

namespace muster {

/// The tensors of one result, arriving over one request or several, in one stream or several at once.
class Upload {
 public:
  Upload(std::uint64_t id, std::size_t size, Spool& spool, std::size_t streams = 1)
      : id_(id), contents_(spool.room_for_result(size)), streams_(streams), missing_(size) {}

  bool is(std::uint64_t id, std::size_t size, std::size_t streams = 1) const {
    return id == id_ && size == contents_.size() && streams == streams_.size();
  }
  /// Stores the blob of `request` if it starts where its stream stands, and returns where that now stands.
  /// A later call takes over from one whose connection still hangs. What arrived before an exception stays.
  std::size_t receive(std::size_t offset, Incoming& request, std::size_t number = 0);
  bool complete() const { return missing_ == 0; }
  const Bytes& contents() const { return contents_; }

 private:
  struct Stream {
    std::mutex mutex;
    std::size_t received = 0;
    std::uint64_t turn = 0;
  };

  const std::uint64_t id_;
  Bytes contents_;
  std::vector<Stream> streams_;
  std::atomic<std::size_t> missing_;
};

}  // namespace muster
