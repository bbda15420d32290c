#include "site/server_channel.hpp"

#include "core/digest.hpp"
#include "wire/routes.hpp"

namespace muster {

Fetched ServerChannel::fetch(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    proto::Fetch request;
    request.set_job(job_);
    request.set_hold_ms(client_.hold().count());
    request.set_have_digest(digest_);
    request.set_have_bytes(received_);
    try {
      Fetched fetched;
      const auto read = [&](Incoming& reply) {
        fetched.reply = reply.parse<proto::FetchReply>();
        if (fetched.reply.task().size() > 0) fetched.tensors = receive_tensors(fetched.reply.task(), reply);
      };
      client_.call(route::fetch, {request.SerializeAsString()}, read, stop);
      fetched.server = client_.server_name();
      backoff_.succeeded();
      return fetched;
    } catch (const Error& error) {
      backoff_.failed(error.what(), stop);
    }
  }
  return {};
}

Bytes ServerChannel::receive_tensors(const proto::Task& task, Incoming& reply) {
  if (task.digest() != digest_ || received_ + reply.remaining() != tensors_.size()) {
    // The old tensors go first, so that the new ones can have their memory.
    tensors_ = {};
    digest_.clear();
    received_ = 0;
    tensors_ = Bytes::allocate(reply.remaining());
    digest_ = task.digest();
  }
  while (reply.remaining() > 0) {
    const std::size_t count = std::min(reply.remaining(), std::size_t{256} << 10U);
    reply.read(tensors_.edit().subspan(received_, count));
    received_ += count;
  }
  return tensors_;
}

bool ServerChannel::send(const Answer& answer, const std::stop_token& stop) {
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
      if (receipt.verdict() != proto::Receipt::PARTIAL) return true;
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
  return false;
}

}  // namespace muster
