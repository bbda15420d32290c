#include "core/base/memory.hpp"

#include <malloc.h>

namespace muster {

void reuse_freed_memory() {
  // NOLINTBEGIN(concurrency-mt-unsafe): no thread has started
  mallopt(M_ARENA_MAX, 1);
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, -1);
  // NOLINTEND(concurrency-mt-unsafe)
}

void release_freed_memory() { malloc_trim(0); }

}  // namespace muster
