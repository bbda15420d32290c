#include "support/faulty_proxy.hpp"

#include <array>

#include <poll.h>
#include <sys/socket.h>

#include "core/base/clock.hpp"

namespace muster::test {

FaultyProxy::FaultyProxy(std::uint16_t server_port, Faults faults)
    : faults_(std::move(faults)), acceptor_([this, server_port](const std::stop_token& stop) {
        std::list<std::jthread> relays;
        while (auto accepted = listener_.accept(stop))
          relays.emplace_back([this, &stop, server_port, site = std::move(accepted->socket)]() mutable {
            const Descriptor own = std::move(site);
            if (faults_.tunnel_for.empty() || open_tunnel(own, server_port))
              relay(own, dial({"127.0.0.1", server_port}), stop);
          });
      }) {}

bool FaultyProxy::open_tunnel(const Descriptor& site, std::uint16_t server_port) const {
  std::string request;
  for (char letter = 0; !request.ends_with("\r\n\r\n") && recv(site.get(), &letter, 1, 0) == 1;) request += letter;
  const bool admitted = request.starts_with("CONNECT 127.0.0.1:" + std::to_string(server_port) + " HTTP/1.1\r\n") &&
                        request.find("Proxy-Authorization: " + faults_.tunnel_for + "\r\n") != std::string::npos;
  const std::string_view reply =
      admitted ? "HTTP/1.1 200 OK\r\n\r\n" : "HTTP/1.1 407 Proxy Authentication Required\r\n\r\n";
  return send(site.get(), reply.data(), reply.size(), MSG_NOSIGNAL) > 0 && admitted;
}

void FaultyProxy::relay(const Descriptor& site, const Descriptor& server, const std::stop_token& stop) {
  // With a small buffer, a slow link is slow for the sender too, as a real one is.
  const int buffer_size = 64 << 10;
  if (faults_.upload_bytes_per_second > 0)
    setsockopt(site.get(), SOL_SOCKET, SO_RCVBUF, &buffer_size, sizeof buffer_size);
  const auto due = [](std::size_t limit, std::size_t count, std::atomic<bool>& done) {
    return limit > 0 && count >= limit && !done.exchange(true);
  };
  std::array<char, 16384> buffer{};
  std::size_t up = 0;
  std::size_t down = 0;
  for (Instant active = Clock::now(); !stop.stop_requested();) {
    std::array<pollfd, 2> ends{{{.fd = site.get(), .events = POLLIN}, {.fd = server.get(), .events = POLLIN}}};
    bool breaks = false;
    if (poll(ends.data(), ends.size(), 50) <= 0) {
      breaks = faults_.drop_idle_after > Duration(0) && Clock::now() - active > faults_.drop_idle_after;
    } else {
      active = Clock::now();
      const bool upward = ends[1].revents == 0;
      const ssize_t count = recv(upward ? site.get() : server.get(), buffer.data(), buffer.size(), 0);
      if (count <= 0) break;
      breaks = upward ? due(faults_.cut_upload_after, up, cut_upload_)
                      : due(faults_.cut_download_after, down, cut_download_) ||
                            due(faults_.lose_reply_after_upload_of, up, lost_reply_);
      if (!breaks && send(upward ? server.get() : site.get(), buffer.data(), count, MSG_NOSIGNAL) != count) break;
      (upward ? up : down) += count;
      (upward ? uploaded : downloaded) += count;
      if (upward && faults_.upload_bytes_per_second > 0)
        std::this_thread::sleep_for(std::chrono::microseconds(count * 1'000'000 / faults_.upload_bytes_per_second));
    }
    if (breaks) {
      ++connections_broken;
      break;
    }
  }
}

}  // namespace muster::test
