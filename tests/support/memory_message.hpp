#pragma once

#include "broker/task_broker.hpp"
#include "client/channel.hpp"

namespace muster::test {

/// A request's body that lies in memory, so that a broker can be called with no socket.
class MemoryMessage final : MessageSource {
 public:
  explicit MemoryMessage(const Blob& blob = {}) : bytes_(blob.joined()), incoming_(*this, "", bytes_.size()) {}
  Incoming& incoming() { return incoming_; }

 private:
  void read(std::span<std::byte> out) override {
    std::ranges::copy(bytes_.view().subspan(std::exchange(offset_, offset_ + out.size()), out.size()), out.begin());
  }
  bool closed_by_peer() const override { return false; }
  std::string peer_certificate() const override { return ""; }

  Bytes bytes_;
  std::size_t offset_ = 0;
  Incoming incoming_;
};

/// What a worker's fetch brings.
inline Fetched fetch_from(TaskBroker& broker, const std::string& site, Duration hold = {},
                          const std::stop_token& stop = {}) {
  proto::Fetch request;
  request.set_hold_ms(hold.count());
  const Outgoing reply = broker.fetch(site, request, MemoryMessage().incoming(), stop);
  Fetched fetched{.tensors = reply.blob.joined(), .server = "server"};
  if (!fetched.reply.ParseFromString(reply.control)) throw Error("the broker's reply is malformed");
  return fetched;
}

/// Whether the broker takes the answer.
inline bool deliver_to(TaskBroker& broker, Answer answer) {
  const std::string site = answer.message.site();
  answer.message.set_size(answer.tensors.size());
  return broker.receive(site, answer.message, MemoryMessage(answer.tensors).incoming()).verdict() ==
         proto::Receipt::RECEIVED;
}

/// A good answer to the task, with the task's own data.
inline Answer echo(const Fetched& fetched) {
  const proto::Task& task = fetched.reply.task();
  Answer answer{.tensors = fetched.tensors};
  answer.message.set_assignment(task.assignment());
  answer.message.set_round(task.round());
  answer.message.set_site(task.site());
  answer.message.add_contributors(task.site());
  *answer.message.mutable_head() = task.head();
  return answer;
}

inline void send_heartbeat(Roster& roster, const std::string& site) {
  proto::Heartbeat beat;
  beat.set_first(true);
  beat.set_instance(1);
  beat.set_max_jobs(1);
  roster.heartbeat({.name = site, .role = Role::site}, beat, "server", {});
}

}  // namespace muster::test
