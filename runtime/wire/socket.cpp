#include "wire/socket.hpp"

#include <algorithm>
#include <charconv>
#include <set>
#include <system_error>

#include <Poco/Net/DNS.h>
#include <Poco/Net/SocketAddress.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <netinet/tcp.h>
#include <poll.h>

// Poco parses and resolves addresses. The sockets are opened here, because they must be close-on-exec from birth:
// a worker started at the wrong moment would otherwise hold a connection or a port open.

namespace muster {
namespace {

using Poco::Net::IPAddress;
using Poco::Net::SocketAddress;

void enable(const Descriptor& socket, int level, int option, int value = 1) {
  setsockopt(socket.get(), level, option, &value, sizeof value);
}

void tune(const Descriptor& socket) {
  enable(socket, IPPROTO_TCP, TCP_NODELAY);
  enable(socket, SOL_SOCKET, SO_KEEPALIVE);
}

std::vector<IPAddress> resolve(const std::string& host) {
  if (IPAddress address; IPAddress::tryParse(host, address)) return {address};
  try {
    std::vector<IPAddress> addresses = Poco::Net::DNS::hostByName(host, 0).addresses();
    std::ranges::stable_sort(addresses, {}, &IPAddress::af);
    return addresses;
  } catch (const Poco::Exception& error) {
    throw NetworkError(fmt::format("cannot look up {}: {}", host, error.name()));
  }
}

/// Returns 0 or an errno value.
int connect_to(const Descriptor& socket, const SocketAddress& address, const std::stop_token& stop) {
  if (connect(socket.get(), address.addr(), address.length()) != 0 && errno != EINPROGRESS) return errno;
  for (int tenths = 0; tenths < 100 && !stop.stop_requested(); ++tenths) {
    pollfd ready{.fd = socket.get(), .events = POLLOUT};
    if (poll(&ready, 1, 100) <= 0) continue;
    int fault = 0;
    socklen_t size = sizeof fault;
    return getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &fault, &size) == 0 && fcntl(socket.get(), F_SETFL, 0) == 0
               ? fault
               : errno;
  }
  return ETIMEDOUT;
}

Descriptor open_socket(const IPAddress& address) {
  return Descriptor(socket(address.af(), SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

std::set<IPAddress> listening_addresses(const std::vector<std::string>& hosts) {
  std::set<IPAddress> addresses;
  for (const std::string& host : hosts) {
    if (host.empty())
      return {IPAddress(open_socket(IPAddress(IPAddress::IPv6)).get() >= 0 ? IPAddress::IPv6 : IPAddress::IPv4)};
    addresses.insert(resolve(host).at(0));
  }
  return addresses;
}

template <class Call>
SocketAddress address_from(Call call) {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  return call(address, &size) ? SocketAddress(address, size) : SocketAddress();
}

}  // namespace

Endpoint Endpoint::parse(const std::string& text) {
  const std::size_t colon = text.rfind(':');
  Endpoint endpoint{.host = text.substr(0, colon)};
  const std::string port = colon == std::string::npos ? "" : text.substr(colon + 1);
  const auto [end, fault] = std::from_chars(port.data(), port.data() + port.size(), endpoint.port);
  if (fault != std::errc() || end != port.data() + port.size())
    throw InputError(fmt::format("\"{}\" is not HOST:PORT, as in 0.0.0.0:8443", text));
  if (endpoint.host.starts_with('[') && endpoint.host.ends_with(']'))
    endpoint.host = endpoint.host.substr(1, endpoint.host.size() - 2);
  return endpoint;
}

std::string Endpoint::text() const {
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host.empty() ? "*" : host, port)
                                             : fmt::format("[{}]:{}", host, port);
}

bool is_ip_address(const std::string& host) {
  in6_addr address{};
  return inet_pton(AF_INET, host.c_str(), &address) == 1 || inet_pton(AF_INET6, host.c_str(), &address) == 1;
}

bool is_loopback(const std::string& host) {
  return host == "localhost" || (is_ip_address(host) && IPAddress(host).isLoopback());
}

Descriptor dial(const Endpoint& endpoint, const std::stop_token& stop) {
  int first_fault = 0;
  for (const IPAddress& address : resolve(endpoint.host)) {
    Descriptor socket = open_socket(address);
    const int fault = socket.get() < 0 ? errno : connect_to(socket, SocketAddress(address, endpoint.port), stop);
    if (fault == 0) {
      tune(socket);
      return socket;
    }
    if (first_fault == 0) first_fault = fault;
  }
  throw NetworkError(std::generic_category().message(first_fault) +
                     (first_fault == ECONNREFUSED ? " (is the server running?)" : ""));
}

void set_stall_timeout(const Descriptor& socket, Duration time) {
  const timeval limit{.tv_sec = time.count() / 1000, .tv_usec = time.count() % 1000 * 1000};
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO})
    setsockopt(socket.get(), SOL_SOCKET, option, &limit, sizeof limit);
}

Listener::Listener(const std::vector<std::string>& hosts, std::uint16_t port) : port_(port) {
  for (const IPAddress& host : listening_addresses(hosts)) {
    const SocketAddress address(host, port_);
    const Descriptor& socket = sockets_.emplace_back(open_socket(host));
    enable(socket, SOL_SOCKET, SO_REUSEADDR);
    if (host.af() == AF_INET6) enable(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    if (bind(socket.get(), address.addr(), address.length()) != 0 || listen(socket.get(), SOMAXCONN) != 0)
      throw_system_error("cannot listen on " + address.toString());
    port_ = address_from([&](sockaddr* bound, socklen_t* size) {
              return getsockname(socket.get(), bound, size) == 0;
            }).port();
  }
}

std::optional<Listener::Accepted> Listener::accept(
    const std::stop_token& stop, const std::function<void(const std::string&)>& short_of_descriptors) {
  const std::stop_callback wake(stop, [this] {
    for (const Descriptor& socket : sockets_) shutdown(socket.get(), SHUT_RDWR);
  });
  while (!stop.stop_requested()) {
    std::vector<pollfd> waiting;
    waiting.reserve(sockets_.size());
    for (const Descriptor& socket : sockets_) waiting.push_back({.fd = socket.get(), .events = POLLIN});
    poll(waiting.data(), waiting.size(), -1);
    for (const pollfd& ready : waiting) {
      if (ready.revents == 0) continue;
      Descriptor socket;
      int cause = 0;
      const SocketAddress peer = address_from([&](sockaddr* address, socklen_t* size) {
        socket = Descriptor(accept4(ready.fd, address, size, SOCK_CLOEXEC));
        cause = errno;
        return socket.get() >= 0;
      });
      if (socket.get() >= 0) {
        tune(socket);
        return Accepted{std::move(socket), peer.toString()};
      }
      // The connection waits in the queue until a descriptor is free.
      if (short_of_descriptors && (cause == EMFILE || cause == ENFILE))
        short_of_descriptors(std::generic_category().message(cause));
      AbortSignal(stop).wait_for(Duration(10));
    }
  }
  return std::nullopt;
}

}  // namespace muster
