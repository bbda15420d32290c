#pragma once

#include <sys/resource.h>

namespace muster {

/// Each site holds a few connections to the server, and the usual soft limit is 1,024 descriptors.
inline void raise_descriptor_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace muster
