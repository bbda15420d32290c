#pragma once

#include <atomic>
#include <list>
#include <thread>

#include "wire/socket.hpp"

namespace muster::test {

/// Stands between sites and their server, on loopback, and mistreats what passes.
class FaultyProxy {
 public:
  /// Sizes count a connection's bytes, and 0 means no such fault. Each cut and loss happens once.
  struct Faults {
    std::size_t upload_bytes_per_second = 0;
    std::size_t cut_upload_after = 0;
    std::size_t cut_download_after = 0;
    std::size_t lose_reply_after_upload_of = 0;
    Duration drop_idle_after{0};
    /// Makes it an HTTP proxy, which wants these credentials with a CONNECT to the server.
    std::string tunnel_for;
  };

  FaultyProxy(std::uint16_t server_port, Faults faults);
  std::uint16_t port() const { return listener_.port(); }

  std::atomic<std::size_t> uploaded = 0;
  std::atomic<std::size_t> downloaded = 0;
  std::atomic<int> connections_broken = 0;

 private:
  bool open_tunnel(const Descriptor& site, std::uint16_t server_port) const;
  void relay(const Descriptor& site, const Descriptor& server, const std::stop_token& stop);

  Faults faults_;
  std::atomic<bool> cut_upload_ = false;
  std::atomic<bool> cut_download_ = false;
  std::atomic<bool> lost_reply_ = false;
  Listener listener_{{"127.0.0.1"}, 0};
  std::jthread acceptor_;
};

}  // namespace muster::test
