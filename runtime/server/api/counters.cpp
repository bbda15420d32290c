#include "server/api/counters.hpp"

namespace muster {

void Counters::count(const proto::RoundRecord& attempt) {
  const double seconds = attempt.duration_ms() / 1000;
  const std::scoped_lock lock(mutex_);
  ++(attempt.ok() ? totals_.rounds_ok : totals_.rounds_failed);
  totals_.seconds += seconds;
  for (std::size_t i = 0; i < bounds.size(); ++i) totals_.within[i] += seconds <= bounds[i] ? 1 : 0;
  totals_.bytes_down += attempt.bytes_down();
  totals_.bytes_up += attempt.bytes_up();
  for (const auto& [request, counts] :
       {std::pair{"join", &attempt.joins()}, {"fetch", &attempt.fetches()}, {"result", &attempt.results()}})
    for (const auto& [reason, count] : counts->refused()) totals_.refusals[{request, reason}] += count;
}

void Counters::count_refusal(const std::string& request, const std::string& reason) {
  const std::scoped_lock lock(mutex_);
  ++totals_.refusals[{request, reason}];
}

Counters::Totals Counters::totals() const {
  const std::scoped_lock lock(mutex_);
  return totals_;
}

}  // namespace muster
