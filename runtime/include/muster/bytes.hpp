#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace muster {

/// A run of bytes that is cheap to copy, is copied on write, and may stay in a file until someone needs all of it.
/// Const methods are safe from any thread.
class Bytes {
 public:
  /// Fills `out` with the bytes from `offset` on. Must be safe to call from several threads at once.
  using Reader = std::function<void(std::size_t offset, std::span<std::byte> out)>;

  /// Stores `bytes` from `offset` on. Must be safe to call from several threads at once, for different places.
  using Writer = std::function<void(std::size_t offset, std::span<const std::byte> bytes)>;
  /// Where bytes lie in an open file.
  struct Place {
    int descriptor = -1;
    std::size_t offset = 0;
  };

  Bytes() = default;
  /// Memory with unspecified contents, aligned for any dtype. A `lease` is kept for as long as the memory is.
  static Bytes allocate(std::size_t size, std::shared_ptr<const void> lease = {});
  /// Room with unspecified contents, to be filled by write(). At a server or an edge, much of it lies in a file.
  static Bytes reserve(std::size_t size);
  static Bytes copy_of(std::string_view text);
  /// Someone else's memory, which `owner` keeps alive and unchanged.
  static Bytes borrow(std::span<const std::byte> memory, std::shared_ptr<const void> owner);
  /// Bytes that `reader` produces on demand. With a `place`, it reads them from there, and keeps that file open.
  /// With a `writer`, write() changes them where they lie.
  static Bytes lazy(std::size_t size, Reader reader, std::optional<Place> place = {}, Writer writer = {});

  std::size_t size() const;
  Bytes slice(std::size_t offset, std::size_t size) const;
  bool in_memory() const;
  /// Where they can be mapped, if anywhere. They stay there only for as long as this object or a copy of it lives.
  std::optional<Place> place() const;
  /// Whether both are copies of one object, which implies equal contents.
  bool same_as(const Bytes& other) const { return state_ == other.state_; }

  /// All of the bytes. Lazy bytes are loaded, and then stay in memory.
  std::span<const std::byte> view() const;
  std::string_view text() const;
  /// All of the bytes, for writing. Copies them first if they are shared. Do not write after copying this object.
  std::span<std::byte> edit();
  /// Changes one block, without loading the rest. Copies all first if they are shared. Once they are not, as after a
  /// first call, threads may write different blocks.
  void write(std::size_t offset, std::span<const std::byte> block);
  /// One block, without loading the rest. It lies in place or in `scratch`, and is valid until either changes.
  std::span<const std::byte> read(std::size_t offset, std::size_t size, std::vector<std::byte>& scratch) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace muster
