#pragma once

#include "broker/service_setup.hpp"
#include "broker/task_broker.hpp"
#include "client/file_cache.hpp"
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

/// The files that the edge has fetched for the sites below it.
inline FileCache cache_of(const EdgeParts& edge) { return FileCache(edge.setup.workspace / "cache"); }

/// Lets `ask` use a route of the server above, and returns what that does. Throws Refusal.
template <class Ask>
auto ask_above(const EdgeParts& edge, std::string_view route, const proto::JobRequest& request,
               const std::stop_token& stop, const Ask& ask) {
  Client client(edge.setup.kit, edge.setup.config.connections.stall_timeout);
  try {
    return ask(FileSource{client, route, request, stop});
  } catch (const NetworkError& error) {
    throw Refusal(HttpStatus::unavailable, fmt::format("{} {}", edge.setup.kit.identity.name, error.what()));
  }
}

}  // namespace muster
