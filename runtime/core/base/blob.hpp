#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include <muster/bytes.hpp>

namespace muster {

/// One run of bytes in several parts, so that a model can be sent, hashed or stored without being copied together.
class Blob {
 public:
  Blob() = default;
  Blob(Bytes bytes) { append(std::move(bytes)); }
  Blob(const std::string& text) : Blob(Bytes::copy_of(text)) {}

  void append(Bytes part);
  std::size_t size() const { return size_; }
  const std::vector<Bytes>& parts() const { return parts_; }
  /// Passes on the bytes from `offset` on, in pieces small enough to stay in the processor's cache.
  void each_chunk(std::size_t offset, const std::function<void(std::span<const std::byte>)>& visit) const;
  /// A copy in one piece.
  Bytes joined() const;
  /// In one piece that is read from the parts on demand.
  Bytes lazily_joined() const;

 private:
  std::vector<Bytes> parts_;
  std::size_t size_ = 0;
};

}  // namespace muster
