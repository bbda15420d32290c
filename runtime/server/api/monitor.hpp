#pragma once

#include "server/cluster/leader.hpp"
#include "wire/web_server.hpp"

namespace muster {

/// /metrics for Prometheus, and /health. `leader` is null at a follower, and `fault` is empty while the server can
/// serve.
WebResponse answer_monitor(const WebRequest& request, const ServerEnvironment& server,
                           const std::shared_ptr<Leader>& leader, const std::string& fault);

}  // namespace muster
