#pragma once

#include <algorithm>
#include <atomic>

#include <muster/parallel.hpp>

namespace muster::boosting {

/// A thread is worth starting from this many rows on.
inline constexpr std::size_t least_rows_per_thread = 32768;

inline std::size_t threads_for(std::size_t rows, int most) {
  return std::clamp<std::size_t>(rows / least_rows_per_thread, 1, most);
}

/// Calls `work` with each index below `count`, on at most so many threads.
template <class Work>
void share_out(std::size_t count, std::size_t threads, const Work& work) {
  std::atomic<std::size_t> next = 0;
  parallel_for(std::clamp<std::size_t>(count, 1, threads), [&](std::size_t /*thread*/) {
    for (std::size_t index = next++; index < count; index = next++) work(index);
  });
}

}  // namespace muster::boosting
