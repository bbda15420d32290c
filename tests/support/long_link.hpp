#pragma once

#include <array>
#include <atomic>
#include <mutex>
#include <thread>

#include "core/base/clock.hpp"
#include "wire/socket.hpp"

namespace muster::test {

/// Stands between sites and their server, on loopback, as a link between continents would. All connections share its
/// rate in each direction. Like TCP, a connection has only a window of bytes under way until they are acknowledged.
class LongLink {
 public:
  struct Shape {
    Duration round_trip{100};
    double bytes_per_second = 125e6;
    /// The most that Linux gives a connection by default (net.ipv4.tcp_wmem).
    std::size_t window = std::size_t{4} << 20U;
  };

  LongLink(std::uint16_t server_port, Shape shape);
  std::uint16_t port() const { return listener_.port(); }
  /// How many connections have carried more than a MiB, up and down.
  std::array<int, 2> busy_connections() const { return {lanes_[0].busy, lanes_[1].busy}; }

 private:
  struct Lane {
    std::mutex mutex;
    Instant free_at;
    std::atomic<int> busy = 0;
  };

  /// When so many more bytes will have entered the link.
  Instant depart(Lane& lane, std::size_t bytes) const;
  void carry(int from, int to, Lane& lane, const std::stop_token& stop) const;

  const Shape shape_;
  std::array<Lane, 2> lanes_;
  Listener listener_{{"127.0.0.1"}, 0};
  std::jthread acceptor_;
};

}  // namespace muster::test
