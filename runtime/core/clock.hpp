#pragma once

#include <chrono>

namespace muster {

using Clock = std::chrono::steady_clock;
using Instant = Clock::time_point;

}  // namespace muster
