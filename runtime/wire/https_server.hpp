#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <stop_token>
#include <thread>

#include "core/base/clock.hpp"
#include "core/base/log.hpp"
#include "wire/http.hpp"

namespace muster {

struct Request {
  /// From the certificate, never from the message.
  const Identity& peer;
  const std::string& route;
  Incoming& message;
  /// Requested when the server is stopping: a handler that waits must watch it.
  std::stop_token stop;
  /// For the service's own use. It lasts as long as the connection.
  std::shared_ptr<void>& session;
  /// The server that passed the request on, if any.
  std::string through;
};

/// What a server does with requests, from many threads. A Refusal or an InputError goes to the client as such, and any
/// other exception as the server's own fault.
class Service {
 public:
  virtual ~Service() = default;
  /// Sees a request before its body is read. Returns the most bytes that its control message may have, or throws.
  virtual std::size_t screen(const Identity& peer, const std::string& route) = 0;
  virtual Outgoing answer(Request& request) = 0;
};

struct ConnectionLimits {
  Duration stall_timeout = default_stall_timeout;
  /// To finish a handshake, or a request's headers.
  Duration handshake = std::chrono::seconds(10);
  /// Connections that have shown no certificate yet. One more cuts the oldest.
  std::size_t handshakes = 1024;
  /// These two limits hold for each participant by itself.
  std::size_t connections = 128;
  double requests_per_second = 20'000;
};

/// Serves mutual TLS with a thread for each connection, from construction until destruction.
class HttpsServer {
 public:
  HttpsServer(const Kit& kit, Listener listener, const ConnectionLimits& limits, Service& service, Log log);
  std::uint16_t port() const { return listener_.port(); }

 private:
  struct Connection {
    std::atomic<bool> finished = false;
    std::atomic<bool> anonymous = true;
    std::atomic<Instant> deadline = Instant::max();
    std::shared_ptr<void> session;
    std::jthread thread;
  };
  /// Limits how often something happens: it allows a second's worth at once, and refills evenly.
  struct Allowance {
    double left = 0;
    Instant filled;

    bool take(double per_second);
  };
  struct Usage {
    std::size_t connections = 0;
    Allowance requests;
  };

  void accept_connections(const std::stop_token& stop);
  /// Cuts the connections that are past their deadlines, and joins those that have finished.
  void reap(const std::stop_token& stop);
  void serve(Listener::Accepted accepted, Connection& connection, const std::stop_token& stop);
  /// Returns whether the connection can carry another request. One that is `surplus` carries only a refusal.
  bool answer(TlsStream& stream, const Identity& peer, Connection& connection, bool surplus,
              const std::stop_token& stop);
  /// Tells the service of a site or an edge that has been refused for its version, so that its jobs can wait for it.
  void report_other_protocol(Request& request, const Screen& screen, const std::string& cause);
  /// Peers must not be able to fill the log.
  void complain(const std::string& text);

  std::shared_ptr<Keyring> keyring_;
  TlsContext tls_;
  Listener listener_;
  const ConnectionLimits limits_;
  Service& service_;
  Log log_;

  std::mutex usage_mutex_;
  std::map<std::string, Usage> usage_;
  Allowance complaints_;
  std::mutex connections_mutex_;
  std::list<Connection> connections_;
  std::jthread reaper_;
  std::jthread acceptor_;
};

}  // namespace muster
