#include "client/server_channel.hpp"

#include "core/base/digest.hpp"
#include "wire/routes.hpp"

namespace muster {

proto::Fetch ServerChannel::next_fetch(const std::stop_token& stop) {
  proto::Fetch request;
  request.set_job(job_);
  request.set_hold_ms(client_.hold().count());
  request.mutable_plugins()->Assign(plugins_.begin(), plugins_.end());
  request.mutable_external()->Assign(external_.begin(), external_.end());
  cache_.describe_in(request, stop);
  return request;
}

Fetched ServerChannel::fetch(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    const std::size_t progress = cache_.progress();
    try {
      const proto::Fetch request = asked_ahead_ ? *std::exchange(asked_ahead_, std::nullopt) : next_fetch(stop);
      Fetched fetched;
      const auto read = [&](Incoming& reply) {
        fetched.reply = reply.parse<proto::FetchReply>();
        if (!fetched.reply.has_ahead()) {
          fetched.tensors = cache_.receive(request, fetched.reply.task(), reply, stop);
          return;
        }
        proto::Fetch then = request;
        then.set_have_digest(fetched.reply.ahead().digest());
        then.clear_lacking();
        client_.send_ahead({std::string(route::fetch), then.SerializeAsString()});
        cache_.receive(request, fetched.reply.ahead(), reply, stop);
        asked_ahead_ = std::move(then);
      };
      client_.call(route::fetch, {request.SerializeAsString()}, read, stop);
      backoff_.succeeded();
      if (fetched.reply.has_ahead()) continue;
      fetched.server = client_.server_name();
      in_last_round_ = fetched.reply.task().round() >= fetched.reply.task().rounds();
      return fetched;
    } catch (const Error& error) {
      if (cache_.progress() != progress) backoff_.progressed();
      backoff_.failed(error.what(), stop);
    }
  }
  return {};
}

bool ServerChannel::send(const Cleared& result, const std::stop_token& stop) {
  const proto::Result& message = result.answer().message;
  before_send_(streams_.needed(stop) == 1 || in_last_round_ ||
               message.status() != static_cast<std::uint32_t>(Status::ok));
  return deliver(result.answer(), stop, !message.ends_run()) != proto::Receipt::PARTIAL;
}

proto::Receipt ServerChannel::send_stream(Client& client, proto::Result message, const Blob& tensors,
                                          bool asks_for_more, const std::stop_token& stop) {
  const std::size_t end = stream_start(message.size(), message.streams(), message.stream() + 1);
  message.set_offset(stream_start(message.size(), message.streams(), message.stream()));
  std::optional<Client::NextRequest> then;
  if (asks_for_more) then = {std::string(route::fetch), asked_ahead_.emplace(next_fetch(stop)).SerializeAsString()};
  Backoff backoff(message.stream() == 0 ? log_ : Log(), fetch_interval_);
  // After a failure it is not known how much arrived, so a request with no blob asks.
  for (bool asking = false; !stop.stop_requested();) {
    try {
      proto::Receipt receipt;
      client.call(
          route::result,
          {message.SerializeAsString(), asking ? Blob() : ByteRanges(message.offset(), end).pick(tensors)},
          [&](Incoming& reply) { receipt = reply.parse<proto::Receipt>(); }, stop, std::exchange(then, std::nullopt));
      backoff.succeeded();
      if (receipt.verdict() != proto::Receipt::PARTIAL || receipt.offset() >= end) return receipt;
      message.set_offset(receipt.offset());
      asking = false;
    } catch (const NetworkError& error) {
      asking = true;
      backoff.failed(error.what(), stop);
    } catch (const Refusal& error) {
      asking = true;
      backoff.failed(error.what(), stop);
    }
  }
  return {};
}

proto::Receipt::Verdict ServerChannel::deliver(const Answer& answer, const std::stop_token& stop, bool asks_for_more) {
  proto::Result message = answer.message;
  message.set_size(answer.tensors.size());
  message.set_upload(random_id());
  // The streams can all end with no verdict, as when the server has lost some of them.
  while (!stop.stop_requested()) {
    try {
      message.set_streams(streams_for(message.size(), streams_.needed(stop)));
    } catch (const NetworkError& error) {
      backoff_.failed(error.what(), stop);
      continue;
    }
    std::vector<proto::Receipt> receipts(message.streams());
    streams_.run(receipts.size(), [&](Client& client, std::size_t stream) {
      proto::Result own = message;
      own.set_stream(stream);
      // A request that overtook another stream would be given the same task again.
      receipts[stream] =
          send_stream(client, std::move(own), answer.tensors, asks_for_more && receipts.size() == 1, stop);
    });
    if (std::ranges::count(receipts, proto::Receipt::RECEIVED, &proto::Receipt::verdict) > 0)
      return proto::Receipt::RECEIVED;
    const auto refusal = std::ranges::find(receipts, proto::Receipt::REFUSED, &proto::Receipt::verdict);
    if (refusal == receipts.end()) continue;
    log_.info("the server did not take the result of round {}: {}", message.round(), refusal->reason());
    return proto::Receipt::REFUSED;
  }
  return proto::Receipt::PARTIAL;
}

}  // namespace muster
