#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "server/server_config.hpp"
#include "store/cluster_store.hpp"
#include "wire/kit.hpp"
#include "wire/socket.hpp"

namespace muster {

struct ServerSetup {
  Kit kit;
  std::filesystem::path workspace;
  ServerConfig config;
  /// Certificates that speak for several sites, with those sites.
  std::map<std::string, std::vector<std::string>> delegations;
  /// Keeps logs off stderr.
  bool quiet = false;
  ClusterAddress cluster;
  /// Called when a server of a cluster has been drained, and should stop.
  std::function<void()> on_drained;
};

/// Where the kit's server or edge listens by default: on loopback alone if all of its hosts are, else on every
/// interface.
Listener default_listener(const Kit& kit);
proto::ServerRecord record_of(const Kit& kit);

}  // namespace muster
