#include "support/long_link.hpp"

#include <deque>
#include <list>

#include <poll.h>
#include <sys/socket.h>

namespace muster::test {

LongLink::LongLink(std::uint16_t server_port, Shape shape)
    : shape_(shape), acceptor_([this, server_port](const std::stop_token& stop) {
        std::list<std::jthread> relays;
        while (auto accepted = listener_.accept(stop)) {
          relays.emplace_back([this, &stop, server_port, socket = std::move(accepted->socket)]() mutable {
            const Descriptor site = std::move(socket);
            try {
              const Descriptor server = dial({"127.0.0.1", server_port});
              const std::stop_callback cut(stop, [&] {
                for (const int end : {site.get(), server.get()}) shutdown(end, SHUT_RDWR);
              });
              const std::jthread up([&] { carry(site.get(), server.get(), lanes_[0], stop); });
              carry(server.get(), site.get(), lanes_[1], stop);
            } catch (const NetworkError&) {  // NOLINT(bugprone-empty-catch): the site sees its connection end
            }
          });
        }
      }) {}

Instant LongLink::depart(Lane& lane, std::size_t bytes) const {
  const std::chrono::duration<double> takes(static_cast<double>(bytes) / shape_.bytes_per_second);
  const std::scoped_lock lock(lane.mutex);
  return lane.free_at = std::max(lane.free_at, Clock::now()) + std::chrono::duration_cast<Clock::duration>(takes);
}

void LongLink::carry(int from, int to, Lane& lane, const std::stop_token& stop) const {
  constexpr std::size_t largest_packet = std::size_t{256} << 10U;
  constexpr std::size_t mebibyte = std::size_t{1} << 20U;
  struct Packet {
    Instant due;
    Bytes buffer;
    std::size_t size;
  };
  std::deque<Packet> packets;
  std::deque<std::pair<Instant, std::size_t>> receipts;
  std::vector<Bytes> spare;
  std::size_t under_way = 0;
  std::size_t carried = 0;
  for (bool open = true; (open || !packets.empty()) && !stop.stop_requested();) {
    for (; !packets.empty() && packets.front().due <= Clock::now(); packets.pop_front()) {
      open = send(to, packets.front().buffer.view().data(), packets.front().size, MSG_NOSIGNAL) > 0 && open;
      spare.push_back(std::move(packets.front().buffer));
    }
    for (; !receipts.empty() && receipts.front().first <= Clock::now(); receipts.pop_front())
      under_way -= receipts.front().second;
    const bool has_room = open && under_way < shape_.window;
    Instant wake = packets.empty() ? Clock::now() + Duration(200) : packets.front().due;
    if (!has_room && !receipts.empty()) wake = std::min(wake, receipts.front().first);
    const timespec wait{.tv_nsec =
                            std::clamp<long>(std::chrono::nanoseconds(wake - Clock::now()).count(), 0, 200'000'000)};
    pollfd ready{.fd = has_room ? from : -1, .events = POLLIN};
    if (ppoll(&ready, 1, &wait, nullptr) <= 0) continue;
    if (spare.empty()) spare.push_back(Bytes::allocate(largest_packet));
    const ssize_t count =
        recv(from, spare.back().edit().data(), std::min(largest_packet, shape_.window - under_way), 0);
    open = count > 0;
    if (!open) continue;
    const auto size = static_cast<std::size_t>(count);
    const Instant left = depart(lane, size);
    packets.push_back({left + (shape_.round_trip / 2), std::move(spare.back()), size});
    spare.pop_back();
    receipts.emplace_back(left + shape_.round_trip, size);
    under_way += size;
    if (carried <= mebibyte && carried + size > mebibyte) ++lane.busy;
    carried += size;
  }
  shutdown(to, SHUT_WR);
}

}  // namespace muster::test
