#pragma once

namespace muster {

/// Makes the allocator keep freed memory. A round needs the buffers that the last one freed, and touching fresh pages
/// costs more than the arithmetic done on them. Call it before starting threads.
void reuse_freed_memory();

/// Gives that memory back to the system, as when a job ends.
void release_freed_memory();

}  // namespace muster
