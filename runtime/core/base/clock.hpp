#pragma once

#include <chrono>
#include <cstdint>
#include <functional>

namespace muster {

using Clock = std::chrono::steady_clock;
using Instant = Clock::time_point;

/// Where code that decides by the time reads it, so that a simulation can move it by hand.
using ReadClock = std::function<Instant()>;

/// The calendar's time, in seconds since 1970.
inline std::int64_t unix_time() { return std::chrono::system_clock::to_time_t(std::chrono::system_clock::now()); }

}  // namespace muster
