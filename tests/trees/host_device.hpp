#pragma once

#include <cstring>
#include <random>

#include "trees/gpu_rows.hpp"

namespace muster::test {

/// Runs the GPU's kernels on the host. Blocks and threads go in a random order, and fresh memory holds rubbish, so a
/// kernel that counts on either gives other bytes. It cannot show what only a GPU does wrong, such as a race.
struct HostDevice {
  std::size_t room = std::size_t{1} << 32U;
  std::minstd_rand random{7};  // NOLINT(bugprone-random-generator-seed): a test's order should repeat

  static void select() {}
  std::size_t free_bytes() const { return room; }

  static std::shared_ptr<void> allocate(std::size_t bytes) {
    const auto memory = std::make_shared<std::vector<char>>(bytes, 0x5A);
    return {memory, memory->data()};
  }

  static void copy(void* to, const void* from, std::size_t bytes) {
    if (bytes > 0) std::memcpy(to, from, bytes);
  }

  template <class Kernel>
  void for_each(std::size_t count, const Kernel& kernel) {
    for (const std::uint32_t index : shuffled(count)) kernel(index);
  }

  template <class Kernel>
  void for_blocks(std::size_t count, const Kernel& kernel) {
    static_assert(Kernel::shared_words <= boosting::gpu::most_shared_words);
    for (const std::uint32_t block : shuffled(count)) {
      const auto shared = allocate(Kernel::shared_words * sizeof(std::uint32_t));
      for (int phase = 0; phase < boosting::gpu::phases; ++phase)
        for (const std::uint32_t thread : shuffled(boosting::gpu::threads_in_block))
          kernel(phase, {block, thread, static_cast<std::uint32_t*>(shared.get())});
    }
  }

  std::vector<std::uint32_t> shuffled(std::size_t count) {
    std::vector<std::uint32_t> order(count);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, random);
    return order;
  }
};

}  // namespace muster::test
