#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/base/blob.hpp"

namespace muster {

/// Some of a blob's bytes, such as those that a site lacks of a model.
class ByteRanges {
 public:
  ByteRanges() = default;
  ByteRanges(std::size_t begin, std::size_t end) { add(begin, end); }
  /// From what limits() has given. Throws InputError unless they rise, and lie in a blob of this size.
  static ByteRanges parse(std::span<const std::uint64_t> limits, std::size_t blob_size);

  /// It must not begin before the last one ends.
  void add(std::size_t begin, std::size_t end);
  void add(const ByteRanges& later);
  /// Where each range begins and ends, in turn.
  const std::vector<std::uint64_t>& limits() const { return limits_; }
  /// How many bytes they have together.
  std::size_t size() const { return size_; }
  /// Their bytes from number `begin` up to `end`, counted as if the ranges lay end to end.
  ByteRanges slice(std::size_t begin, std::size_t end) const;
  /// At most this many ranges that cover these, with the smallest gaps closed.
  ByteRanges coarsened(std::size_t most) const;
  /// These bytes of `blob`, end to end. They are shared, not copied.
  Blob pick(const Blob& blob) const;

 private:
  std::vector<std::uint64_t> limits_;
  std::size_t size_ = 0;
};

}  // namespace muster
