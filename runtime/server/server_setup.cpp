#include "server/server_setup.hpp"

#include <fmt/format.h>

namespace muster {
proto::ServerRecord record_of(const Kit& kit) {
  const ServerAddress own = own_address(kit);
  proto::ServerRecord record;
  record.set_name(own.name);
  record.mutable_hosts()->Assign(own.hosts.begin(), own.hosts.end());
  record.set_port(own.port);
  record.set_version(MUSTER_VERSION);
  return record;
}

}  // namespace muster
