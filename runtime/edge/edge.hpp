#pragma once

#include <stop_token>

#include "broker/service_setup.hpp"

namespace muster {

/// Serves the sites and edges below, for the server or edge above, until `stop` is requested. It keeps nothing that a
/// restart needs. Throws at once if the workspace is in use, but never for want of a server.
void run_edge(const ServiceSetup& setup, Listener listener, const std::stop_token& stop);

}  // namespace muster
