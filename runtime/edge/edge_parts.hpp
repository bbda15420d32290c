#pragma once

#include "broker/service_setup.hpp"
#include "broker/task_broker.hpp"
#include "edge/uplink.hpp"

namespace muster {

/// The longest that an edge waits before it tries the server above again.
inline constexpr Duration edge_retry_wait = std::chrono::seconds(2);

/// What all jobs of an edge share.
struct EdgeParts {
  const ServiceSetup& setup;
  Roster& roster;
  Uplink& uplink;
  Log log;
};

/// A failure in the place of a site's answer, for a cause that lies at the edge. Only its spending is kept.
inline Arrival failure_at_edge(const EdgeParts& edge, const Arrival& answer, std::string_view cause) {
  proto::Result failure;
  if (answer.message.has_privacy()) *failure.mutable_privacy() = answer.message.privacy();
  failure.set_status(static_cast<std::uint32_t>(Status::execution_exception));
  failure.set_cause(fmt::format("at {}, {:.2000}", edge.setup.kit.identity.name, cause));
  return {answer.assignment, std::move(failure)};
}

/// One request to the server above, whose reply can be passed on as it is. Throws Refusal.
inline Outgoing ask_above(const EdgeParts& edge, std::string_view route, const proto::JobRequest& request,
                          const std::stop_token& stop) {
  Outgoing reply;
  try {
    Client(edge.setup.kit, edge.setup.config.connections.stall_timeout)
        .call(
            route, {request.SerializeAsString()},
            [&](Incoming& message) { reply = {message.control(), message.to_file(edge.setup.workspace / "spool")}; },
            stop);
  } catch (const NetworkError& error) {
    throw Refusal(HttpStatus::unavailable, fmt::format("{} {}", edge.setup.kit.identity.name, error.what()));
  }
  return reply;
}

}  // namespace muster
