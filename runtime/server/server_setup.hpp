#pragma once

#include <functional>

#include "broker/service_setup.hpp"
#include "store/cluster_store.hpp"

namespace muster {

struct ServerSetup : ServiceSetup {
  /// Empty for a server on its own.
  ClusterAddress cluster;
  /// Called when a server of a cluster has been drained, and should stop.
  std::function<void()> on_drained;
};

/// How the kit's server is listed in a cluster.
proto::ServerRecord record_of(const Kit& kit);

}  // namespace muster
