#include <condition_variable>
#include <mutex>

#include <muster/component.hpp>

namespace muster {

bool AbortSignal::wait_for(Duration time) const {
  if (time <= Duration::zero()) return triggered();
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, token_, time, [] { return false; });
  return triggered();
}

}  // namespace muster
