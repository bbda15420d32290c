#include "client/client.hpp"

#include <array>
#include <numeric>

#include "wire/keyring.hpp"
#include "wire/proxy.hpp"
#include "wire/routes.hpp"

namespace muster {

namespace {

/// A frozen server's kernel still accepts connections and bytes, so only silence shows it.
constexpr Duration cluster_patience = std::chrono::seconds(10);
constexpr std::array brisk_routes{route::heartbeat,   route::fetch, route::more_tensors, route::result, route::report,
                                  route::assignments, route::news,  route::status,       route::watch,  route::servers};
/// In stall time-outs: how long a client stays with another server before it tries its own again.
constexpr int stay_away = 5;

/// Numbered names take turns.
std::size_t home_of(const Kit& kit) {
  const std::string& name = kit.identity.name;
  return std::accumulate(name.begin(), name.end(), std::size_t{0}) % kit.servers.size();
}

}  // namespace

Client::Client(Kit kit, Duration stall_timeout)
    : kit_(std::move(kit)), stall_timeout_(stall_timeout), tls_(kit_), home_(home_of(kit_)), next_(home_) {}

Duration Client::brisk_timeout() const {
  return kit_.servers.size() > 1 ? std::min(stall_timeout_, cluster_patience) : stall_timeout_;
}

void Client::connect_to(const ServerAddress& server, const std::string& host, const std::stop_token& stop) {
  const Endpoint endpoint{host, server.port};
  TlsStream stream(tls_, dial_server(endpoint, stop));
  set_stall_timeout(stream.socket(), kit_.servers.size() > 1 ? brisk_timeout() / 2 : stall_timeout_);
  {
    const std::stop_callback interrupt(stop, [&] { stream.interrupt(); });
    const Instant began = Clock::now();
    Identity peer = stream.connect(host);
    note_round_trip(began);
    if (peer.name != server.name) throw NetworkError(fmt::format("the peer is {}, not {}", peer.name, server.name));
    if (const std::string revoked = kit_.keyring->revocations().objection(peer); !revoked.empty())
      throw NetworkError(revoked);
    server_ = std::move(peer);
  }
  set_stall_timeout(stream.socket(), stall_timeout_);

  address_ = endpoint.text();
  connected_at_ = Clock::now();
  ahead_.reset();
  stream_.emplace(std::move(stream));
}

void Client::connect(const std::stop_token& stop) {
  if (const std::string ended = kit_.keyring->own()->identity.expiry(); !ended.empty()) throw Unreachable(ended);
  std::string faults;
  for (std::size_t tried = 0; tried < kit_.servers.size(); ++tried, next_ = (next_ + 1) % kit_.servers.size()) {
    const ServerAddress& server = kit_.servers[next_];
    for (const std::string& host : server.hosts) {
      try {
        return connect_to(server, host, stop);
      } catch (const NetworkError& error) {
        faults += fmt::format("{}{}: {}", faults.empty() ? "" : "; ", Endpoint{host, server.port}.text(), error.what());
      }
    }
  }
  throw Unreachable("cannot connect to " + faults);
}

Clock::duration Client::round_trip(const std::stop_token& stop) {
  if (round_trip_ == Clock::duration::max()) connect(stop);
  return round_trip_;
}

void Client::send_ahead(NextRequest request) {
  send_request(stream_.value(), address_, request.route, {request.control});
  ahead_ = std::move(request);
}

HttpResponse Client::exchange(std::string_view route, const Outgoing& request, const std::optional<NextRequest>& then) {
  const bool is_sent = std::exchange(ahead_, std::nullopt).has_value();
  const Instant began = Clock::now();
  try {
    if (!is_sent) send_request(*stream_, address_, route, request);
    if (then) send_ahead(*then);
  } catch (const NetworkError&) {
    // A server that hangs up early has usually said why.
    if (!stream_->closed_by_peer()) throw;
  }
  HttpResponse response = receive_response(*stream_);
  if (!is_sent) note_round_trip(began);
  return response;
}

void Client::call(std::string_view route, const Outgoing& request, const std::function<void(Incoming&)>& read,
                  const std::stop_token& stop, const std::optional<NextRequest>& then) {
  if (ahead_ && (ahead_->route != route || ahead_->control != request.control)) stream_.reset();
  if (stream_ && next_ != home_ && Clock::now() - connected_at_ > stay_away * stall_timeout_) {
    stream_.reset();
    next_ = home_;
  }
  if (tls_.refresh() ||
      (stream_ && (stream_->closed_by_peer() || !kit_.keyring->revocations().objection(server_).empty())))
    stream_.reset();
  if (!stream_) connect(stop);
  if (kit_.servers.size() > 1)
    set_stall_timeout(stream_->socket(),
                      std::ranges::count(brisk_routes, route) > 0 ? brisk_timeout() : stall_timeout_);
  try {
    const std::stop_callback interrupt(stop, [this] { stream_->interrupt(); });
    HttpResponse response = exchange(route, request, then);
    if (response.status == HttpStatus::bad_request) throw InputError(response.message.control());
    if (response.status == HttpStatus::unavailable) throw NetworkError(response.message.control());
    if (response.status != HttpStatus::ok) throw Refusal(response.status, response.message.control());
    read(response.message);
    response.message.each_chunk([](std::span<const std::byte>) {});
  } catch (const NetworkError& error) {
    stream_.reset();
    if (!stop.stop_requested()) next_ = (next_ + 1) % kit_.servers.size();
    throw NetworkError(fmt::format("lost the connection to {}: {}", address_, error.what()));
  } catch (const OtherProtocol& error) {
    // Sites and edges keep trying, as for a server that is down, until one side has been upgraded.
    stream_.reset();
    next_ = (next_ + 1) % kit_.servers.size();
    throw Unreachable(error.what());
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
