#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <stop_token>
#include <thread>

#include "core/log.hpp"
#include "wire/http.hpp"

namespace muster {

struct Request {
  /// From the certificate, never from the message.
  const Identity& peer;
  const std::string& route;
  Incoming& message;
  /// Requested when the server is stopping: a handler that waits must watch it.
  std::stop_token stop;
};

/// Serves mutual TLS with a thread for each connection, from construction until destruction.
class HttpsServer {
 public:
  /// Called from many threads. A Refusal or an InputError goes to the client as such, and any other exception as
  /// the server's own fault.
  using RequestHandler = std::function<Outgoing(Request&)>;

  HttpsServer(const Kit& kit, Listener listener, Duration stall_timeout, RequestHandler handler, Log log);
  std::uint16_t port() const { return listener_.port(); }

 private:
  struct Connection {
    std::atomic<bool> finished = false;
    std::jthread thread;
  };

  void accept_connections(const std::stop_token& stop);
  void serve(Listener::Accepted accepted, const std::stop_token& stop);
  /// Returns whether the connection can carry another request.
  bool answer(TlsStream& stream, const Identity& peer, const std::stop_token& stop);

  TlsContext tls_;
  Listener listener_;
  Duration stall_timeout_;
  RequestHandler handler_;
  Log log_;
  std::jthread acceptor_;
};

}  // namespace muster
