#include "server/server.hpp"

#include "server/routes.hpp"

namespace muster {

Listener default_listener(const Kit& kit) {
  const std::vector<ServerAddress> listed = kit.own ? std::vector{*kit.own} : kit.servers;
  const auto own = std::ranges::find(listed, kit.identity.name, &ServerAddress::name);
  if (own == listed.end())
    throw InputError(
        fmt::format("{} does not list the server {}", (kit.folder / "kit.yml").string(), kit.identity.name));
  return {std::ranges::all_of(own->hosts, is_loopback) ? own->hosts : std::vector<std::string>{""}, own->port};
}

struct Server::Parts {
  Parts(ServerSetup given, Listener listener)
      : setup(std::move(given)),
        lock(File::lock(setup.workspace, "server")),
        log(setup.kit.identity.name, setup.workspace / "server.log", setup.quiet),
        store(open_sqlite_store(setup.workspace / "muster.db")),
        roster("", setup.delegations, setup.config.site_timeout, log, [this] { scheduler.wake(); }),
        auditor(setup.workspace, log),
        gate(
            "", store->participants(), [this](const proto::Participant& changed) { store->put_participant(changed); },
            auditor, log),
        shared{setup.kit, setup.config, roster, auditor, setup.workspace / "spool", setup.quiet},
        scheduler(shared, *store, setup.workspace, setup.config.max_jobs, log),
        router(shared, scheduler, gate),
        https(setup.kit, std::move(listener), setup.config.connections, router, log) {
    log.info("serving the project {} on port {}", setup.kit.project, https.port());
  }

  const ServerSetup setup;
  const File lock;
  const Log log;
  const std::unique_ptr<Store> store;
  Roster roster;
  const Auditor auditor;
  Gate gate;
  const ServerParts shared;
  Scheduler scheduler;
  Router router;
  HttpsServer https;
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
