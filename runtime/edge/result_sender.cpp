#include "edge/result_sender.hpp"

#include <muster/text.hpp>

namespace muster {

void ResultSender::forward(const std::vector<Arrival>& results, const std::stop_token& stop) {
  try {
    send(as_it_came(results), stop);
  } catch (...) {
    fall_back(results, stop);
  }
}

void ResultSender::send_mean(const std::vector<Arrival>& results, const std::stop_token& stop) {
  try {
    if (!partial_) partial_.emplace();
    for (Answer& answer : partial_->sum(results)) send(std::move(answer), stop);
  } catch (...) {
    fall_back(results, stop);
  }
}

void ResultSender::fall_back(const std::vector<Arrival>& results, const std::stop_token& stop) {
  const std::string cause = current_error();
  edge_.log.warning("cannot send {} of job {}: {}", plural(results.size(), "result"), job_, cause);
  if (results.size() > 1) {
    for (const Arrival& result : results) forward({result}, stop);
    return;
  }
  try {
    const Arrival failure = failure_at_edge(edge_, results.front(), "the result cannot be passed on: " + cause);
    send(as_it_came({&failure, 1}), stop);
  } catch (...) {
    edge_.log.error("cannot tell the server of that either: {}", current_error());
    done_({results.front().assignment.origin}, false);
  }
}

void ResultSender::send(Answer answer, const std::stop_token& stop) {
  if (!channel_)
    channel_.emplace(Client(edge_.setup.kit, edge_.setup.config.connections.stall_timeout), job_, edge_retry_wait,
                     edge_.log, nullptr);
  answer.message.mutable_peer()->set_job(job_);
  answer.message.set_assignment(answer.message.parts(0).assignment());
  answer.message.set_round(answer.message.parts(0).round());
  const bool received = channel_->deliver(answer, stop) == proto::Receipt::RECEIVED;
  std::vector<std::uint64_t> answered;
  for (const proto::Result& part : answer.message.parts()) answered.push_back(part.assignment());
  done_(answered, received);
}

}  // namespace muster
