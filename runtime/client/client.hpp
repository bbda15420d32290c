#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <stop_token>

#include "core/base/clock.hpp"
#include "core/base/log.hpp"
#include "wire/http.hpp"

namespace muster {

/// No server could be reached at all.
class Unreachable : public NetworkError {
 public:
  using NetworkError::NetworkError;
};

/// A kept connection to one of a kit's servers, made on first use, and after a failure to the next. For one thread at a
/// time.
class Client {
 public:
  struct NextRequest {
    std::string route;
    std::string control;
  };

  explicit Client(Kit kit, Duration stall_timeout = default_stall_timeout);

  /// Sends a request and lets `read` take the reply. Throws NetworkError, as it does soon after `stop` is requested,
  /// or Refusal; InputError if the server says that the request is wrong. `then` is sent ahead, right behind it.
  void call(std::string_view route, const Outgoing& request, const std::function<void(Incoming&)>& read,
            const std::stop_token& stop = {}, const std::optional<NextRequest>& then = {});
  /// From a `read`: sends the next call's request already, so that its reply follows this one's with no round trip
  /// between. A next call that asks for anything else takes a new connection.
  void send_ahead(NextRequest request);
  /// For a reply that is only a control message.
  std::string call(std::string_view route, const Outgoing& request, const std::stop_token& stop = {});

  /// How long the server may hold a request of this client.
  Duration hold() const { return brisk_timeout() / 3; }
  /// The shortest time that the server has taken to answer. It connects if it never has, and throws as a call does.
  Clock::duration round_trip(const std::stop_token& stop);
  /// Another client of the same servers.
  Client twin() const { return Client(kit_, stall_timeout_); }
  const Kit& kit() const { return kit_; }
  /// The name in the certificate of the server that last answered.
  const std::string& server_name() const { return server_.name; }

 private:
  /// The time-out of requests that a live server answers promptly. It is short if the kit lists another server.
  Duration brisk_timeout() const;
  void connect(const std::stop_token& stop);
  void connect_to(const ServerAddress& server, const std::string& host, const std::stop_token& stop);
  HttpResponse exchange(std::string_view route, const Outgoing& request, const std::optional<NextRequest>& then);
  void note_round_trip(Instant began) { round_trip_ = std::min(round_trip_, Clock::now() - began); }

  Kit kit_;
  Duration stall_timeout_;
  TlsContext tls_;
  std::optional<TlsStream> stream_;
  std::string address_;
  Identity server_;
  /// Places in the kit's list: of the server that this participant prefers, and of the one to dial first.
  std::size_t home_;
  std::size_t next_;
  Instant connected_at_;
  /// What has been sent on the stream, and has yet to be called for.
  std::optional<NextRequest> ahead_;
  Clock::duration round_trip_ = Clock::duration::max();
};

/// Paces retries, and logs a cause once rather than at every try.
class Backoff {
 public:
  Backoff(Log log, Duration longest) : log_(std::move(log)), longest_(longest) {}

  /// Sleeps, longer after each failure in a row.
  void failed(const std::string& cause, const std::stop_token& stop);
  void succeeded();
  /// The try has failed, but has moved a transfer on, so the next need not wait long.
  void progressed() { wait_ = shortest; }

 private:
  static constexpr Duration shortest{20};
  Log log_;
  Duration longest_;
  Duration wait_ = shortest;
  std::string cause_;
  Instant tried_at_ = Clock::now();
};

}  // namespace muster
