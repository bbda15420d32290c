#include "wire/https_server.hpp"

#include <array>
#include <system_error>

#include "core/base/machine_fault.hpp"
#include "wire/keyring.hpp"

namespace muster {

bool HttpsServer::Allowance::take(double per_second) {
  const Instant now = Clock::now();
  left = std::min(per_second,
                  left + (std::chrono::duration<double>(now - std::exchange(filled, now)).count() * per_second));
  if (left < 1) return false;
  left -= 1;
  return true;
}

HttpsServer::HttpsServer(const Kit& kit, Listener listener, const ConnectionLimits& limits, Service& service, Log log)
    : keyring_(kit.keyring),
      tls_(kit),
      listener_(std::move(listener)),
      limits_(limits),
      service_(service),
      log_(std::move(log)),
      reaper_([this](const std::stop_token& stop) { reap(stop); }),
      acceptor_([this](const std::stop_token& stop) { accept_connections(stop); }) {}

void HttpsServer::accept_connections(const std::stop_token& stop) {
  const std::function<void(const std::string&)> on_fault = [this, next = Instant()](const std::string& cause) mutable {
    note_machine_fault(cause);
    if (Clock::now() < next) return;
    next = Clock::now() + std::chrono::seconds(10);
    log_.error("cannot accept a connection: {}", cause);
  };
  while (auto accepted = listener_.accept(stop, on_fault)) {
    const std::scoped_lock lock(connections_mutex_);
    if (std::cmp_greater_equal(std::ranges::count_if(connections_, &Connection::anonymous), limits_.handshakes)) {
      const auto oldest = std::ranges::find_if(connections_, &Connection::anonymous);
      if (oldest != connections_.end() && oldest->anonymous.exchange(false)) oldest->thread.request_stop();
    }
    Connection& connection = connections_.emplace_back();
    connection.deadline = Clock::now() + limits_.handshake;
    try {
      connection.thread =
          std::jthread([this, &connection, accepted = std::move(*accepted)](const std::stop_token& cut) mutable {
            serve(std::move(accepted), connection, cut);
            connection.session.reset();
            connection.anonymous = false;
            connection.finished = true;
          });
    } catch (const std::system_error& error) {
      connections_.pop_back();
      complain(fmt::format("dropped a connection for want of a thread: {}", error.what()));
    }
  }
  const std::scoped_lock lock(connections_mutex_);
  for (Connection& connection : connections_) connection.thread.request_stop();
}

void HttpsServer::reap(const std::stop_token& stop) {
  do {
    keyring_->warn_of_expiry(log_);
    const Instant now = Clock::now();
    const std::scoped_lock lock(connections_mutex_);
    connections_.remove_if([](const Connection& connection) { return connection.finished.load(); });
    for (Connection& connection : connections_)
      if (connection.deadline.load() < now) connection.thread.request_stop();
  } while (!AbortSignal(stop).wait_for(Duration(200)));
}

void HttpsServer::complain(const std::string& text) {
  const std::scoped_lock lock(usage_mutex_);
  if (complaints_.take(10)) log_.warning("{}", text);
}

void HttpsServer::serve(Listener::Accepted accepted, Connection& connection, const std::stop_token& stop) {
  Usage* usage = nullptr;
  try {
    if (tls_.refresh()) log_.info("serving with the certificate that has been installed");
    TlsStream stream(tls_, std::move(accepted.socket));
    const std::stop_callback interrupt(stop, [&] { stream.interrupt(); });
    Identity peer;
    try {
      peer = stream.accept();
    } catch (const NetworkError& error) {
      if (!stop.stop_requested())
        complain(fmt::format("refused a connection from {}: {}", accepted.peer, error.what()));
      return stream.linger();
    }
    connection.anonymous = false;
    std::unique_lock lock(usage_mutex_);
    usage = &usage_[peer.name];
    // Another server carries the connections of many, and applies these limits to them itself.
    const bool surplus = ++usage->connections > limits_.connections && peer.role != Role::server;
    lock.unlock();
    // One past the limit stays among those that a newer connection may cut, and under the handshake's deadline.
    connection.anonymous = surplus;
    if (!surplus) connection.deadline = Instant::max();
    set_stall_timeout(stream.socket(), limits_.stall_timeout);
    while (answer(stream, peer, connection, surplus, stop)) {
    }
  } catch (const NetworkError& error) {
    log_.write(LogLevel::debug, fmt::format("the connection from {} ended: {}", accepted.peer, error.what()));
  } catch (...) {
    log_.error("the connection from {} failed: {}", accepted.peer, current_error());
  }
  const std::scoped_lock lock(usage_mutex_);
  if (usage != nullptr) --usage->connections;
}

void HttpsServer::report_other_protocol(Request& request, const Screen& screen, const std::string& cause) {
  const std::string refusal = fmt::format("refused a request of {}: {}", request.peer.name, cause);
  if (request.peer.role != Role::site && request.peer.role != Role::edge) return complain(refusal);
  try {
    screen(request.route);
    service_.answer(request);
  } catch (const Error& error) {
    complain(fmt::format("{}; also, {}", refusal, error.what()));
  }
}

bool HttpsServer::answer(TlsStream& stream, const Identity& peer, Connection& connection, bool surplus,
                         const std::stop_token& stop) {
  if (std::array<std::byte, 1> first{}; stream.read_some(first, true) == 0) return false;
  connection.deadline = Clock::now() + limits_.handshake;
  const auto screen = [&](const std::string& route) {
    if (surplus)
      throw Refusal(
          HttpStatus::too_many_requests,
          fmt::format("{} has more than {} connections open (limits.connections)", peer.name, limits_.connections));
    if (const std::scoped_lock lock(usage_mutex_);
        peer.role != Role::server && !usage_[peer.name].requests.take(limits_.requests_per_second))
      throw Refusal(HttpStatus::too_many_requests,
                    fmt::format("{} makes more than {} requests a second (limits.requests_per_second)", peer.name,
                                limits_.requests_per_second));
    const std::size_t limit = service_.screen(peer, route);
    connection.deadline = Instant::max();
    return limit;
  };
  Outgoing reply;
  HttpStatus status = HttpStatus::ok;
  try {
    HttpRequest received = receive_request(stream, screen);
    Request request{peer, received.route, received.message, stop, connection.session};
    reply = service_.answer(request);
    received.message.each_chunk([](std::span<const std::byte>) {});
  } catch (const NetworkError&) {
    throw;
  } catch (const Refusal& refusal) {
    status = refusal.status;
    reply = {refusal.what()};
  } catch (const OtherProtocol& error) {
    status = HttpStatus::bad_request;
    reply = {error.what()};
    Incoming version(stream, error.version(), 0);
    const std::string path(route::other_protocol);
    Request request{peer, path, version, stop, connection.session};
    report_other_protocol(request, screen, error.what());
  } catch (const InputError& error) {
    status = HttpStatus::bad_request;
    reply = {error.what()};
  } catch (...) {
    status = is_machine_fault() ? HttpStatus::machine_fault : HttpStatus::server_error;
    reply = {"the server failed: " + current_error()};
  }
  if (status == HttpStatus::forbidden || status == HttpStatus::too_many_requests ||
      status == HttpStatus::server_error || status == HttpStatus::machine_fault)
    complain(fmt::format("refused a request of {}: {}", peer.name, reply.control));
  send_response(stream, status, reply);
  if (status != HttpStatus::ok) stream.linger();
  return status == HttpStatus::ok;
}

}  // namespace muster
