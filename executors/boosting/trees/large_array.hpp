#pragma once

#include <algorithm>
#include <new>
#include <vector>

#include <sys/mman.h>

namespace muster::boosting {

/// A node's rows are scattered over all of an array, so with pages of 4 KiB most of them would miss the processor's
/// table of pages. This asks Linux for pages of 2 MiB, and begins at the start of a line of the cache.
template <class Value>
struct OnLargePages {
  using value_type = Value;
  static constexpr std::size_t page = std::size_t{2} << 20U;

  OnLargePages() = default;
  template <class Other>
  explicit OnLargePages(const OnLargePages<Other>& /*other*/) {}
  bool operator==(const OnLargePages&) const = default;

  static std::size_t room_for(std::size_t count) {
    const std::size_t bytes = std::max<std::size_t>(count * sizeof(Value), 1);
    return bytes < page / 4 ? bytes : (bytes + page - 1) / page * page;
  }

  Value* allocate(std::size_t count) {
    void* memory = mmap(nullptr, room_for(count), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) throw std::bad_alloc();
    madvise(memory, room_for(count), MADV_HUGEPAGE);
    return static_cast<Value*>(memory);
  }
  void deallocate(Value* memory, std::size_t count) { munmap(memory, room_for(count)); }
};

template <class Value>
using LargeArray = std::vector<Value, OnLargePages<Value>>;

}  // namespace muster::boosting
