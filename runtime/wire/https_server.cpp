#include "wire/https_server.hpp"

#include <system_error>

namespace muster {

HttpsServer::HttpsServer(const Kit& kit, Listener listener, Duration stall_timeout, RequestHandler handler, Log log)
    : tls_(kit),
      listener_(std::move(listener)),
      stall_timeout_(stall_timeout),
      handler_(std::move(handler)),
      log_(std::move(log)),
      acceptor_([this](const std::stop_token& stop) { accept_connections(stop); }) {}

void HttpsServer::accept_connections(const std::stop_token& stop) {
  std::list<Connection> connections;
  while (auto accepted = listener_.accept(stop)) {
    connections.remove_if([](const Connection& connection) { return connection.finished.load(); });
    Connection& connection = connections.emplace_back();
    try {
      connection.thread = std::jthread([this, &connection, &stop, accepted = std::move(*accepted)]() mutable {
        serve(std::move(accepted), stop);
        connection.finished = true;
      });
    } catch (const std::system_error& error) {
      connections.pop_back();
      log_.error("dropped a connection for want of a thread: {}", error.what());
    }
  }
}

void HttpsServer::serve(Listener::Accepted accepted, const std::stop_token& stop) {
  try {
    TlsStream stream(tls_, std::move(accepted.socket));
    const std::stop_callback interrupt(stop, [&] { stream.interrupt(); });
    Identity peer;
    try {
      set_stall_timeout(stream.socket(), std::min<Duration>(stall_timeout_, std::chrono::seconds(10)));
      peer = stream.accept();
    } catch (const NetworkError& error) {
      if (!stop.stop_requested()) log_.warning("refused a connection from {}: {}", accepted.peer, error.what());
      return stream.linger();
    }
    set_stall_timeout(stream.socket(), stall_timeout_);
    while (answer(stream, peer, stop)) {
    }
  } catch (const NetworkError& error) {
    log_.write(LogLevel::debug, fmt::format("the connection from {} ended: {}", accepted.peer, error.what()));
  } catch (...) {
    log_.error("the connection from {} failed: {}", accepted.peer, current_error());
  }
}

bool HttpsServer::answer(TlsStream& stream, const Identity& peer, const std::stop_token& stop) {
  Outgoing reply;
  HttpStatus status = HttpStatus::ok;
  try {
    auto received = receive_request(stream);
    if (!received) return false;
    Request request{peer, received->route, received->message, stop};
    reply = handler_(request);
    received->message.each_chunk([](std::span<const std::byte>) {});
  } catch (const NetworkError&) {
    throw;
  } catch (const Refusal& refusal) {
    status = refusal.status;
    reply = {refusal.what()};
  } catch (const InputError& error) {
    status = HttpStatus::bad_request;
    reply = {error.what()};
  } catch (...) {
    status = HttpStatus::server_error;
    reply = {"the server failed: " + current_error()};
  }
  if (status == HttpStatus::forbidden || status == HttpStatus::server_error)
    log_.warning("refused a request of {}: {}", peer.name, reply.control);
  send_response(stream, status, reply);
  if (status != HttpStatus::ok) stream.linger();
  return status == HttpStatus::ok;
}

}  // namespace muster
