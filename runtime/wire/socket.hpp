#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include <muster/component.hpp>

#include "core/base/file.hpp"

namespace muster {

/// A connection could not be made, or broke. Trying again may help.
class NetworkError : public Error {
 public:
  using Error::Error;
};

struct Endpoint {
  /// A name or an address. To listen on, an empty one means every interface.
  std::string host;
  std::uint16_t port = 0;

  /// From "HOST:PORT" or "[ADDRESS]:PORT". Throws InputError.
  static Endpoint parse(const std::string& text);
  std::string text() const;
};

bool is_ip_address(const std::string& host);
/// Whether it is "localhost" or a loopback address. Nothing is looked up.
bool is_loopback(const std::string& host);

/// Tries each of the host's addresses. Throws NetworkError.
Descriptor dial(const Endpoint& endpoint, const std::stop_token& stop = {});
/// How long a connection may make no progress. The server holds a request for a third of the client's.
inline constexpr Duration default_stall_timeout = std::chrono::seconds(60);
/// Makes a read or a write fail when it has made no progress for `time`.
void set_stall_timeout(const Descriptor& socket, Duration time);

/// Listening sockets that share one port.
class Listener {
 public:
  struct Accepted {
    Descriptor socket;
    std::string peer;
  };

  /// Port 0 lets the system pick. Throws Error, as when another process has the port.
  Listener(const std::vector<std::string>& hosts, std::uint16_t port);
  std::uint16_t port() const { return port_; }
  /// Nothing once `stop` is requested, which also ends the listening.
  std::optional<Accepted> accept(const std::stop_token& stop,
                                 const std::function<void(const std::string& cause)>& short_of_descriptors = {});

 private:
  std::vector<Descriptor> sockets_;
  std::uint16_t port_;
};

}  // namespace muster
