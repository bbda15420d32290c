#pragma once

#include <memory>

#include "server/server_setup.hpp"

namespace muster {

/// Serves from construction until destruction. Jobs that are running then go on at the next start.
class Server {
 public:
  /// Throws Error, as when another server has the workspace.
  Server(ServerSetup setup, Listener listener);
  ~Server();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace muster
