#include "client/server_channel.hpp"

#include "core/base/digest.hpp"
#include "wire/routes.hpp"

namespace muster {

Fetched ServerChannel::fetch(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    proto::Fetch request;
    request.set_job(job_);
    request.set_hold_ms(client_.hold().count());
    request.mutable_plugins()->Assign(plugins_.begin(), plugins_.end());
    request.mutable_external()->Assign(external_.begin(), external_.end());
    cache_.describe_in(request);
    try {
      Fetched fetched;
      const auto read = [&](Incoming& reply) {
        fetched.reply = reply.parse<proto::FetchReply>();
        fetched.tensors = cache_.receive(fetched.reply.task(), reply);
      };
      client_.call(route::fetch, {request.SerializeAsString()}, read, stop);
      fetched.server = client_.server_name();
      backoff_.succeeded();
      return fetched;
    } catch (const Error& error) {
      if (cache_.has_more_than(request)) backoff_.progressed();
      backoff_.failed(error.what(), stop);
    }
  }
  return {};
}

proto::Receipt::Verdict ServerChannel::deliver(const Answer& answer, const std::stop_token& stop) {
  proto::Result message = answer.message;
  message.set_size(answer.tensors.size());
  message.set_upload(random_id());
  // After a failure it is not known how much arrived, so a request with no blob asks.
  bool asking = false;
  while (!stop.stop_requested()) {
    try {
      proto::Receipt receipt;
      const Outgoing request = asking ? Outgoing{message.SerializeAsString()}
                                      : Outgoing{message.SerializeAsString(), answer.tensors, message.offset()};
      client_.call(route::result, request, [&](Incoming& reply) { receipt = reply.parse<proto::Receipt>(); }, stop);
      backoff_.succeeded();
      if (receipt.verdict() == proto::Receipt::REFUSED)
        log_.info("the server did not take the result of round {}: {}", message.round(), receipt.reason());
      if (receipt.verdict() != proto::Receipt::PARTIAL) return receipt.verdict();
      message.set_offset(std::min(receipt.offset(), message.size()));
      asking = false;
    } catch (const NetworkError& error) {
      asking = true;
      backoff_.failed(error.what(), stop);
    } catch (const Refusal& error) {
      asking = true;
      backoff_.failed(error.what(), stop);
    }
  }
  return proto::Receipt::PARTIAL;
}

}  // namespace muster
