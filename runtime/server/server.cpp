#include "server/server.hpp"

#include "core/base/file.hpp"
#include "server/api/monitor.hpp"
#include "server/cluster/cluster.hpp"
#include "server/jobs/own_handlers.hpp"

namespace muster {
namespace {

std::shared_ptr<Leader> lead_alone(ServerEnvironment& environment) {
  const ServerSetup& setup = environment.setup;
  if (const auto mark = migration_mark(setup.workspace); std::filesystem::exists(mark))
    throw InputError(fmt::format(
        "this workspace has moved to a cluster, so give --store and --blobs; to use its old state anyway, delete {}",
        mark.string()));
  if (setup.kit.servers.size() > 1)
    environment.log.warning(
        "the project has several servers, but without --store this one shares nothing with the others");
  const std::filesystem::path file = setup.workspace / "muster.db";
  if (!exists(file)) File::editable(file);
  // A database that is deleted by itself would go on taking commits too.
  const auto require_folder = [&environment, database = std::make_shared<Anchor>(file)] {
    environment.auditor.workspace().require();
    database->require();
  };
  return std::make_shared<Leader>(environment, open_sqlite_store(file, require_folder), nullptr, false);
}

}  // namespace

struct Server::Parts {
  Parts(ServerSetup setup, Listener listener)
      : environment(std::move(setup)),
        cluster(environment.setup.cluster.url.empty() ? nullptr : std::make_unique<Cluster>(environment)),
        alone(cluster ? nullptr : lead_alone(environment)),
        https(environment.setup.kit, std::move(listener), environment.setup.config.connections,
              cluster ? static_cast<Service&>(*cluster) : alone->router, environment.log) {
    if (const auto& endpoint = environment.setup.config.metrics_listen) {
      monitor.emplace(*endpoint, [this](const WebRequest& request) {
        return answer_monitor(request, environment, cluster ? cluster->leader() : alone, fault());
      });
      environment.log.info("serving /metrics and /health on {}", Endpoint{endpoint->host, monitor->port()}.text());
    }
    if (environment.setup.config.patient) environment.reserve.refill();
    environment.log.info("serving the project {} on port {}", environment.setup.kit.project, https.port());
  }

  /// Why the server cannot serve. Empty if it can.
  std::string fault() const {
    if (cluster) return cluster->fault();
    try {
      alone->store->require_folder();
      return "";
    } catch (const MachineFault& error) {
      return error.what();
    }
  }

  ServerEnvironment environment;
  const std::unique_ptr<Cluster> cluster;
  const std::shared_ptr<Leader> alone;
  HttpsServer https;
  std::optional<WebServer> monitor;
};

Server::Server(ServerSetup setup, Listener listener) {
  setup.workspace = std::filesystem::absolute(setup.workspace);
  check_own_components(setup.config, private_folder(setup.workspace));
  parts_ = std::make_unique<Parts>(std::move(setup), std::move(listener));
}

Server::~Server() {
  // No thread can be stopped from outside, and all that counts is on the disk already.
  const std::jthread watchdog([log = parts_->environment.log](const std::stop_token& done) {
    if (AbortSignal(done).wait_for(std::chrono::seconds(10))) return;
    log.error("exiting without waiting any longer");
    std::_Exit(1);
  });
  parts_.reset();
}

}  // namespace muster
