#include "server/server.hpp"

#include "server/cluster.hpp"
#include "server/monitor.hpp"

namespace muster {
namespace {

ServerAddress own_address(const Kit& kit) {
  const std::vector<ServerAddress> listed = kit.own ? std::vector{*kit.own} : kit.servers;
  const auto own = std::ranges::find(listed, kit.identity.name, &ServerAddress::name);
  if (own == listed.end())
    throw InputError(
        fmt::format("{} does not list the server {}", (kit.folder / "kit.yml").string(), kit.identity.name));
  return *own;
}

std::shared_ptr<Leader> lead_alone(Premises& premises) {
  const ServerSetup& setup = premises.setup;
  if (const auto mark = migration_mark(setup.workspace); std::filesystem::exists(mark))
    throw InputError(fmt::format(
        "this workspace has moved to a cluster, so give --store and --blobs; to use its old state anyway, delete {}",
        mark.string()));
  if (setup.kit.servers.size() > 1)
    premises.log.warning(
        "the project has several servers, but without --store this one shares nothing with the others");
  return std::make_shared<Leader>(premises, open_sqlite_store(setup.workspace / "muster.db"), nullptr, false);
}

}  // namespace

Listener default_listener(const Kit& kit) {
  const ServerAddress own = own_address(kit);
  return {std::ranges::all_of(own.hosts, is_loopback) ? own.hosts : std::vector<std::string>{""}, own.port};
}

proto::ServerRecord record_of(const Kit& kit) {
  const ServerAddress own = own_address(kit);
  proto::ServerRecord record;
  record.set_name(own.name);
  record.mutable_hosts()->Assign(own.hosts.begin(), own.hosts.end());
  record.set_port(own.port);
  record.set_version(MUSTER_VERSION);
  return record;
}

struct Server::Parts {
  Parts(ServerSetup setup, Listener listener)
      : premises(std::move(setup)),
        cluster(premises.setup.cluster.url.empty() ? nullptr : std::make_unique<Cluster>(premises)),
        alone(cluster ? nullptr : lead_alone(premises)),
        https(premises.setup.kit, std::move(listener), premises.setup.config.connections,
              cluster ? static_cast<Service&>(*cluster) : alone->router, premises.log) {
    if (const auto& endpoint = premises.setup.config.metrics_listen) {
      monitor.emplace(*endpoint, [this](const WebRequest& request) {
        return answer_monitor(request, premises.counters, cluster ? cluster->leader() : alone,
                              cluster ? cluster->fault() : "");
      });
      premises.log.info("serving /metrics and /health on {}", Endpoint{endpoint->host, monitor->port()}.text());
    }
    premises.log.info("serving the project {} on port {}", premises.setup.kit.project, https.port());
  }

  Premises premises;
  const std::unique_ptr<Cluster> cluster;
  const std::shared_ptr<Leader> alone;
  HttpsServer https;
  std::optional<WebServer> monitor;
};

Server::Server(ServerSetup setup, Listener listener) {
  // A faulty plugin is better found now than when a job needs it.
  Catalog catalog;
  setup.config.code.load_plugins(catalog);
  setup.workspace = std::filesystem::absolute(setup.workspace);
  parts_ = std::make_unique<Parts>(std::move(setup), std::move(listener));
}

Server::~Server() = default;

}  // namespace muster
