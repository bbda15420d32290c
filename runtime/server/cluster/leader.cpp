#include "server/cluster/leader.hpp"

namespace muster {

Premises::Premises(ServerSetup given)
    : setup(std::move(given)),
      lock(File::lock(setup.workspace, "server")),
      log(setup.kit.identity.name, setup.workspace / "server.log", setup.quiet),
      auditor(setup.workspace, log) {}

Leader::Leader(Premises& premises, std::unique_ptr<Store> opened, ClusterStore* cluster, bool unbroken)
    : store(std::move(opened)),
      roster("", premises.setup.delegations, premises.setup.config.site_timeout, premises.log,
             [this] { scheduler.wake(); }),
      gate(
          "", store->participants(), [this](const proto::Participant& changed) { store->put_participant(changed); },
          premises.auditor, premises.log),
      parts{.kit = premises.setup.kit,
            .config = premises.setup.config,
            .roster = roster,
            .auditor = premises.auditor,
            .boundary = boundary,
            .counters = premises.counters,
            .cluster = cluster,
            .spool_folder = premises.setup.workspace / "spool",
            .quiet = premises.setup.quiet},
      scheduler(parts, *store, cluster != nullptr ? premises.setup.cluster.blobs : premises.setup.workspace, unbroken,
                premises.log),
      router(parts, scheduler, gate) {}

}  // namespace muster
