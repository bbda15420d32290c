#pragma once

#include "server/scheduler.hpp"
#include "wire/https_server.hpp"

namespace muster {

/// Answers a request, if the table of routes has it and the caller's certificate gives the right to it.
Outgoing route_request(Scheduler& scheduler, Roster& roster, Request& request);

}  // namespace muster
