#pragma once

#include "client/server_channel.hpp"
#include "edge/edge_parts.hpp"
#include "edge/partial_sum.hpp"

namespace muster {

/// Sends one job's results from an edge to the server above. Whatever goes wrong, the server hears of it: results that
/// cannot go up together go one by one, and one that cannot go at all goes as a failure with the cause. For one thread.
class ResultSender {
 public:
  /// Called for each message that is done with, with the server's assignments that it answers, and whether the server
  /// has received it.
  using Done = std::function<void(const std::vector<std::uint64_t>& assignments, bool received)>;

  ResultSender(const EdgeParts& edge, std::string job, Done done)
      : edge_(edge), job_(std::move(job)), done_(std::move(done)) {}

  /// For results that share their tensors, or for one alone.
  void forward(const std::vector<Arrival>& results, const std::stop_token& stop);
  void send_mean(const std::vector<Arrival>& results, const std::stop_token& stop);

 private:
  /// For results whose sending has thrown the exception being handled.
  void fall_back(const std::vector<Arrival>& results, const std::stop_token& stop);
  void send(Answer answer, const std::stop_token& stop);

  const EdgeParts& edge_;
  const std::string job_;
  const Done done_;
  // These are made at their first use, so that a failure to make them has a result to go with.
  std::optional<ServerChannel> channel_;
  std::optional<PartialSum> partial_;
};

}  // namespace muster
