#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "broker/server_config.hpp"
#include "wire/kit.hpp"
#include "wire/socket.hpp"

namespace muster {

/// What a server or an edge is started with.
struct ServiceSetup {
  Kit kit;
  std::filesystem::path workspace;
  ServerConfig config;
  /// Certificates that speak for several sites, with those sites.
  std::map<std::string, std::vector<std::string>> delegations;
  /// Keeps logs off stderr.
  bool quiet = false;
};

/// Where the others dial the kit's server or edge. Throws InputError if the kit does not say.
ServerAddress own_address(const Kit& kit);

/// Where the kit's server or edge listens by default: on loopback alone if all of its hosts are, else on every
/// interface.
Listener default_listener(const Kit& kit);

}  // namespace muster
