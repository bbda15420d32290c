#pragma once

#include <array>
#include <map>
#include <mutex>
#include <string>

#include "store/records.pb.h"

namespace muster {

/// What a server has done since it started. Safe from any thread.
class Counters {
 public:
  /// The upper bounds of the histogram of durations, in seconds.
  static constexpr std::array bounds{0.01, 0.1, 1.0, 10.0, 60.0, 600.0, 3600.0, 21600.0, 86400.0};

  struct Totals {
    std::uint64_t rounds_ok = 0;
    std::uint64_t rounds_failed = 0;
    /// How many attempts took no longer than each bound.
    std::array<std::uint64_t, bounds.size()> within{};
    double seconds = 0;
    std::uint64_t bytes_down = 0;
    std::uint64_t bytes_up = 0;
    /// By kind of request, and then by reason.
    std::map<std::pair<std::string, std::string>, std::uint64_t> refusals;
  };

  void count(const proto::RoundRecord& attempt);
  void count_refusal(const std::string& request, const std::string& reason);
  Totals totals() const;

 private:
  mutable std::mutex mutex_;
  Totals totals_;
};

}  // namespace muster
