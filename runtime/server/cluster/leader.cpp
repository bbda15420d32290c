#include "server/cluster/leader.hpp"

namespace muster {

ServerEnvironment::ServerEnvironment(ServerSetup given)
    : setup(std::move(given)),
      lock(File::lock(setup.workspace, "server")),
      log(setup.kit.identity.name, setup.workspace / "server.log", setup.quiet),
      auditor(setup.workspace, log) {}

Leader::Leader(ServerEnvironment& environment, std::unique_ptr<Store> opened, ClusterStore* cluster, bool unbroken)
    : store(std::move(opened)),
      roster("", environment.setup.delegations, environment.setup.config.site_timeout, environment.log,
             [this] { scheduler.wake(); }),
      admission(
          "", store->participants(), [this](const proto::Participant& changed) { store->put_participant(changed); },
          environment.auditor, environment.log),
      parts{.kit = environment.setup.kit,
            .config = environment.setup.config,
            .roster = roster,
            .auditor = environment.auditor,
            .drain_barrier = drain_barrier,
            .counters = environment.counters,
            .cluster = cluster,
            .spool_folder = environment.setup.workspace / "spool",
            .quiet = environment.setup.quiet},
      scheduler(parts, *store, cluster != nullptr ? environment.setup.cluster.blobs : environment.setup.workspace,
                unbroken, environment.log),
      router(parts, scheduler, admission) {}

}  // namespace muster
