#include <algorithm>
#include <atomic>
#include <mutex>
#include <utility>

#include <fmt/format.h>

#include <muster/bytes.hpp>
#include <muster/error.hpp>

#include "core/base/blob.hpp"

namespace muster {

struct Bytes::State {
  std::size_t size = 0;
  /// Null until lazy bytes are loaded.
  std::atomic<const std::byte*> data = nullptr;
  std::shared_ptr<const void> owner;
  std::shared_ptr<const void> lease;
  Reader reader;
  Writer writer;
  std::optional<Place> place;
  std::once_flag load;
  /// Whether `owner` is memory that no other State points into, except through this one.
  bool writable = false;

  std::byte* reserve() {
    std::shared_ptr<void> memory(::operator new(size), [](void* block) { ::operator delete(block); });
    owner = memory;
    writable = true;
    return static_cast<std::byte*>(memory.get());
  }
};

namespace {

void check_range(std::size_t offset, std::size_t size, std::size_t total) {
  if (offset > total || size > total - offset)
    throw Error(fmt::format("{} bytes at offset {} lie outside a buffer of {}", size, offset, total));
}

}  // namespace

Bytes Bytes::allocate(std::size_t size, std::shared_ptr<const void> lease) {
  Bytes bytes = lazy(size, nullptr);
  bytes.state_->lease = std::move(lease);
  bytes.state_->data = bytes.state_->reserve();
  return bytes;
}

Bytes Bytes::copy_of(std::string_view text) {
  Bytes bytes = allocate(text.size());
  std::ranges::copy(std::as_bytes(std::span(text)), bytes.edit().begin());
  return bytes;
}

Bytes Bytes::borrow(std::span<const std::byte> memory, std::shared_ptr<const void> owner) {
  if (memory.empty()) return {};
  Bytes bytes = lazy(memory.size(), nullptr);
  bytes.state_->data = memory.data();
  bytes.state_->owner = std::move(owner);
  return bytes;
}

Bytes Bytes::lazy(std::size_t size, Reader reader, std::optional<Place> place, Writer writer) {
  Bytes bytes;
  bytes.state_ = std::make_shared<State>();
  bytes.state_->size = size;
  bytes.state_->reader = std::move(reader);
  bytes.state_->place = place;
  bytes.state_->writer = std::move(writer);
  return bytes;
}

std::size_t Bytes::size() const { return state_ ? state_->size : 0; }

bool Bytes::in_memory() const { return !state_ || state_->data != nullptr; }

std::optional<Bytes::Place> Bytes::place() const { return in_memory() ? std::nullopt : state_->place; }

Bytes Bytes::slice(std::size_t offset, std::size_t size) const {
  check_range(offset, size, this->size());
  if (in_memory()) return borrow(view().subspan(offset, size), state_);
  std::optional<Place> part = place();
  if (part) part->offset += offset;
  return lazy(
      size, [whole = state_, offset](std::size_t at, std::span<std::byte> out) { whole->reader(offset + at, out); },
      part);
}

std::span<const std::byte> Bytes::view() const {
  if (!state_) return {};
  if (!in_memory()) {
    std::call_once(state_->load, [this] {
      std::byte* memory = state_->reserve();
      state_->reader(0, {memory, state_->size});
      state_->data = memory;
    });
  }
  return {state_->data.load(), state_->size};
}

std::string_view Bytes::text() const { return {reinterpret_cast<const char*>(view().data()), size()}; }

std::span<std::byte> Bytes::edit() {
  if (size() == 0) return {};
  if (state_.use_count() > 1 || !state_->writable) {
    Bytes copy = allocate(size());
    if (in_memory())
      std::ranges::copy(view(), copy.edit().begin());
    else
      state_->reader(0, copy.edit());
    *this = std::move(copy);
  }
  return {const_cast<std::byte*>(state_->data.load()), state_->size};
}

void Bytes::write(std::size_t offset, std::span<const std::byte> block) {
  check_range(offset, block.size(), size());
  if (size() == 0) return;
  if (state_.use_count() > 1 || (in_memory() ? !state_->writable : !state_->writer)) {
    Bytes copy = reserve(size());
    std::size_t copied = 0;
    Blob(*this).each_chunk(
        0, [&](std::span<const std::byte> chunk) { copy.write(std::exchange(copied, copied + chunk.size()), chunk); });
    *this = std::move(copy);
  }
  if (in_memory())
    std::ranges::copy(block, edit().subspan(offset).begin());
  else
    state_->writer(offset, block);
}

std::span<const std::byte> Bytes::read(std::size_t offset, std::size_t size, std::vector<std::byte>& scratch) const {
  check_range(offset, size, this->size());
  if (in_memory()) return view().subspan(offset, size);
  if (scratch.size() < size) scratch.resize(size);
  state_->reader(offset, {scratch.data(), size});
  return {scratch.data(), size};
}

}  // namespace muster
