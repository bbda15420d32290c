#include "wire/client.hpp"

#include "wire/keyring.hpp"
#include "wire/proxy.hpp"

namespace muster {

Client::Client(Kit kit, Duration stall_timeout) : kit_(std::move(kit)), stall_timeout_(stall_timeout), tls_(kit_) {}

void Client::connect(const std::stop_token& stop) {
  if (const std::string ended = kit_.keyring->own()->identity.expiry(); !ended.empty()) throw NetworkError(ended);
  std::string faults;
  for (const ServerAddress& server : kit_.servers) {
    for (const std::string& host : server.hosts) {
      const Endpoint endpoint{host, server.port};
      try {
        TlsStream stream(tls_, dial_server(endpoint, stop));
        set_stall_timeout(stream.socket(), stall_timeout_);
        {
          const std::stop_callback interrupt(stop, [&] { stream.interrupt(); });
          if (const std::string name = stream.connect(host).name; name != server.name)
            throw NetworkError(fmt::format("the peer is {}, not {}", name, server.name));
        }
        server_name_ = server.name;
        address_ = endpoint.text();
        stream_.emplace(std::move(stream));
        return;
      } catch (const NetworkError& error) {
        faults += fmt::format("{}{}: {}", faults.empty() ? "" : "; ", endpoint.text(), error.what());
      }
    }
  }
  throw NetworkError("cannot connect to " + faults);
}

HttpResponse Client::exchange(std::string_view route, const Outgoing& request) {
  try {
    send_request(*stream_, address_, route, request);
  } catch (const NetworkError&) {
    // A server that hangs up early has usually said why.
    if (!stream_->closed_by_peer()) throw;
  }
  return receive_response(*stream_);
}

void Client::call(std::string_view route, const Outgoing& request, const std::function<void(Incoming&)>& read,
                  const std::stop_token& stop) {
  if (tls_.refresh() || (stream_ && stream_->closed_by_peer())) stream_.reset();
  if (!stream_) connect(stop);
  try {
    const std::stop_callback interrupt(stop, [this] { stream_->interrupt(); });
    HttpResponse response = exchange(route, request);
    if (response.status == HttpStatus::bad_request) throw InputError(response.message.control());
    if (response.status != HttpStatus::ok) throw Refusal(response.status, response.message.control());
    read(response.message);
    response.message.each_chunk([](std::span<const std::byte>) {});
  } catch (const NetworkError& error) {
    stream_.reset();
    throw NetworkError(fmt::format("lost the connection to {}: {}", address_, error.what()));
  } catch (...) {
    stream_.reset();
    throw;
  }
}

std::string Client::call(std::string_view route, const Outgoing& request, const std::stop_token& stop) {
  std::string control;
  call(route, request, [&](Incoming& reply) { control = reply.control(); }, stop);
  return control;
}

void Backoff::failed(const std::string& cause, const std::stop_token& stop) {
  if (stop.stop_requested()) return;
  if (cause != cause_) log_.warning("{}; will keep trying", cause_ = cause);
  // A try that lasted was a working connection, which something on the way dropped for being idle.
  if (Clock::now() - tried_at_ > std::chrono::seconds(1)) wait_ = shortest;
  AbortSignal(stop).wait_for(wait_);
  tried_at_ = Clock::now();
  wait_ = std::max(shortest, std::min(wait_ * 3 / 2, longest_));
}

void Backoff::succeeded() {
  wait_ = shortest;
  cause_.clear();
}

}  // namespace muster
