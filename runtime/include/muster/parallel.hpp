#pragma once

#include <cstddef>
#include <functional>

namespace muster {

/// Those that `taskset` or a container leaves to this thread.
std::size_t usable_cores();

/// Calls `work` for each index below `count`, on all cores, and rethrows the first exception once all have stopped.
/// It starts threads, so give each index a millisecond or so of work. A single index runs on the calling thread.
void parallel_for(std::size_t count, const std::function<void(std::size_t)>& work);

}  // namespace muster
