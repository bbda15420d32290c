#pragma once

#include "broker/memory_message.hpp"
#include "broker/task_broker.hpp"
#include "client/channel.hpp"

namespace muster::test {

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

}  // namespace muster::test
