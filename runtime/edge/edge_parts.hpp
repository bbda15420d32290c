#pragma once

#include "broker/service_setup.hpp"
#include "edge/uplink.hpp"

namespace muster {

/// What all jobs of an edge share.
struct EdgeParts {
  const ServiceSetup& setup;
  Roster& roster;
  Uplink& uplink;
  Log log;
};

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
