#include "broker/service_setup.hpp"

#include <algorithm>

#include <fmt/format.h>

namespace muster {

ServerAddress own_address(const Kit& kit) {
  const std::vector<ServerAddress> listed = kit.own ? std::vector{*kit.own} : kit.servers;
  const auto own = std::ranges::find(listed, kit.identity.name, &ServerAddress::name);
  if (own == listed.end())
    throw InputError(
        fmt::format("{} does not list the server {}", (kit.folder / "kit.yml").string(), kit.identity.name));
  return *own;
}

Listener default_listener(const Kit& kit) {
  const ServerAddress own = own_address(kit);
  return {std::ranges::all_of(own.hosts, is_loopback) ? own.hosts : std::vector<std::string>{""}, own.port};
}

}  // namespace muster
