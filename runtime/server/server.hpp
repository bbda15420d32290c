#pragma once

#include <memory>

#include "server/server_setup.hpp"

namespace muster {

/// Serves from construction until destruction. Jobs that are running then go on at the next start.
class Server {
 public:
  /// Throws Error, as when another server has the workspace.
  Server(ServerSetup setup, Listener listener);
  /// Ends the process, with status 1, if a job's component has not returned within 10 seconds.
  ~Server();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace muster
