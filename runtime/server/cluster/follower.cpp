#include "server/cluster/follower.hpp"

#include "broker/posted_task.hpp"
#include "core/base/digest.hpp"
#include "wire/routes.hpp"

namespace muster {
namespace {

/// Enough for the training and the evaluation of several jobs.
constexpr std::size_t max_copies = 8;

proto::Fetch& fetch_in(proto::Fetch& request) { return request; }
proto::Fetch& fetch_in(proto::AssignmentsRequest& request) { return *request.mutable_fetch(); }

}  // namespace

struct Follower::Upstream {
  std::uint64_t follower;
  Client client;
};

Follower::Follower(Kit own, ServerAddress leader, Duration stall_timeout, std::filesystem::path spool_folder)
    : kit_(std::move(own)), stall_timeout_(stall_timeout), spool_folder_(std::move(spool_folder)), id_(random_id()) {
  kit_.servers = {std::move(leader)};
}

std::size_t Follower::screen(const Identity& peer, const std::string& route) {
  if (peer.role == Role::server) throw Refusal(HttpStatus::unavailable, kit_.identity.name + " is not the leader");
  return control_limit(route);
}

Outgoing Follower::answer(Request& request) {
  auto upstream = std::static_pointer_cast<Upstream>(request.session);
  if (!upstream || upstream->follower != id_)
    request.session = upstream = std::make_shared<Upstream>(id_, Client(kit_, stall_timeout_));
  try {
    if (request.route == route::fetch) return serve_task<proto::Fetch, proto::FetchReply>(upstream->client, request);
    if (request.route == route::assignments)
      return serve_task<proto::AssignmentsRequest, proto::RelayedAssignments>(upstream->client, request);
    if (request.route == route::more_tensors) return serve_more_tensors(upstream->client, request);
    return forward(upstream->client, request, request.message.control(), request.stop);
  } catch (const NetworkError& error) {
    throw Refusal(HttpStatus::unavailable, fmt::format("{} has no leader: {}", kit_.identity.name, error.what()));
  }
}

Outgoing Follower::forward(Client& leader, Request& request, const std::string& control,
                           const std::stop_token& stop) const {
  proto::Forwarded envelope;
  envelope.set_route(request.route);
  envelope.set_certificate(request.message.peer_certificate());
  envelope.set_control(control);
  // A blob is sent once and in order, so it streams through.
  const Bytes blob = Bytes::lazy(request.message.remaining(),
                                 [&](std::size_t, std::span<std::byte> out) { request.message.read(out); });
  Outgoing reply;
  const auto read = [&](Incoming& message) {
    reply.control = message.control();
    reply.blob.append(message.remaining() > small_tensor_bytes ? message.to_file(spool_folder_) : message.to_bytes());
  };
  leader.call(route::forward, {envelope.SerializeAsString(), blob}, read, stop);
  return reply;
}

template <class Ask, class Reply>
Outgoing Follower::serve_task(Client& leader, Request& request) {
  auto ask = request.message.parse<Ask>();
  proto::Fetch& fetch = fetch_in(ask);
  fetch.set_head_only(true);
  std::stop_source cut;
  const std::stop_callback follow(request.stop, [&] { cut.request_stop(); });
  const std::shared_ptr<void> listed(nullptr, [&](void*) {
    const std::scoped_lock lock(mutex_);
    held_.erase(&request.message);
  });
  std::unique_lock lock(mutex_);
  held_.emplace(&request.message, cut);
  lock.unlock();

  Outgoing outgoing = forward(leader, request, ask.SerializeAsString(), cut.get_token());
  Reply reply;
  if (!reply.ParseFromString(outgoing.control) || !reply.has_task()) return outgoing;
  proto::Task& task = *reply.mutable_task();
  task.mutable_peer()->set_sender(kit_.identity.name);
  outgoing.control = reply.SerializeAsString();
  if (outgoing.blob.size() > 0 || task.lacking().empty()) return outgoing;
  return {std::move(outgoing.control),
          first_stream(tensors_of(leader, fetch.job(), task.digest(), request.stop), task, fetch)};
}

Outgoing Follower::serve_more_tensors(Client& leader, Request& request) {
  auto fetch = request.message.parse<proto::Fetch>();
  // The leader says whether the sender may have them.
  fetch.set_head_only(true);
  forward(leader, request, fetch.SerializeAsString(), request.stop);
  const Bytes tensors = tensors_of(leader, fetch.job(), fetch.have_digest(), request.stop);
  return {"", ByteRanges::parse(fetch.lacking(), tensors.size()).pick(tensors)};
}

Bytes Follower::tensors_of(Client& leader, const std::string& job, const std::string& digest,
                           const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  const auto found = std::ranges::find(copies_, digest, &Copy::digest);
  const std::shared_ptr<Copy> copy =
      found != copies_.end() ? *found : copies_.emplace_back(std::make_shared<Copy>(digest));
  if (copies_.size() > max_copies) copies_.pop_front();
  lock.unlock();

  const std::scoped_lock filling(copy->filling);
  if (copy->tensors.size() > 0) return copy->tensors;
  proto::Fetch wanted;
  wanted.set_job(job);
  wanted.set_have_digest(digest);
  leader.call(
      route::tensors, {wanted.SerializeAsString()},
      [&](Incoming& reply) { copy->tensors = reply.to_file(spool_folder_); }, stop);
  return copy->tensors;
}

void Follower::drop_abandoned() {
  const std::scoped_lock lock(mutex_);
  for (auto& [message, cut] : held_)
    if (message->abandoned()) cut.request_stop();
}

}  // namespace muster
