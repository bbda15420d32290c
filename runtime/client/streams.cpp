#include "client/streams.hpp"

#include <future>

#include "wire/routes.hpp"

namespace muster {

std::size_t Streams::needed(const std::stop_token& stop) {
  // A window in this time is 2 Gbit/s.
  constexpr Duration round_trip_for_a_stream(16);
  return std::min<std::size_t>(1 + (first_.round_trip(stop) / round_trip_for_a_stream), max_streams);
}

void Streams::run(std::size_t count, const std::function<void(Client&, std::size_t)>& work) {
  while (others_.size() + 1 < count) others_.push_back(first_.twin());
  // Each of these waits for its thread as it is destroyed.
  std::vector<std::future<void>> others;
  for (std::size_t stream = 1; stream < count; ++stream)
    others.push_back(std::async(std::launch::async, work, std::ref(others_[stream - 1]), stream));
  work(first_, 0);
  for (std::future<void>& other : others) other.get();
}

}  // namespace muster
