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
  explicit Client(Kit kit, Duration stall_timeout = default_stall_timeout);

  /// Sends a request and lets `read` take the reply. Throws NetworkError, as it does soon after `stop` is requested,
  /// or Refusal; InputError if the server says that the request is wrong.
  void call(std::string_view route, const Outgoing& request, const std::function<void(Incoming&)>& read,
            const std::stop_token& stop = {});
  /// For a reply that is only a control message.
  std::string call(std::string_view route, const Outgoing& request, const std::stop_token& stop = {});

  /// How long the server may hold a request of this client.
  Duration hold() const { return brisk_timeout() / 3; }
  const Kit& kit() const { return kit_; }
  /// The name in the certificate of the server that last answered.
  const std::string& server_name() const { return server_.name; }

 private:
  /// The time-out of requests that a live server answers promptly. It is short if the kit lists another server.
  Duration brisk_timeout() const;
  void connect(const std::stop_token& stop);
  void connect_to(const ServerAddress& server, const std::string& host, const std::stop_token& stop);
  HttpResponse exchange(std::string_view route, const Outgoing& request);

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
