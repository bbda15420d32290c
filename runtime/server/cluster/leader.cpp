#include "server/cluster/leader.hpp"

#include "wire/keyring.hpp"

namespace muster {

namespace {

/// The kit's revocations, with those of the store added.
Revocations& revocations_with(Store& store, const Kit& kit) {
  proto::RevocationList list;
  for (const std::string& record : store.revocations())
    if (!list.add_entries()->ParseFromString(record)) throw Error("the store holds a damaged revocation");
  kit.keyring->revocations().restore(list);
  return kit.keyring->revocations();
}

}  // namespace

ServerEnvironment::ServerEnvironment(ServerSetup given)
    : setup(std::move(given)),
      lock(File::lock(private_folder(setup.workspace), "server")),
      reserve(setup.workspace),
      log(setup.kit.identity.name, setup.workspace / "server.log", setup.quiet, Log::Keeping::rotated),
      auditor(setup.workspace, log) {}

Leader::Leader(ServerEnvironment& environment, std::unique_ptr<Store> opened, ClusterStore* cluster, bool unbroken)
    : store(std::move(opened)),
      roster("", environment.setup.delegations, environment.setup.config.site_timeout, environment.log,
             [this] { scheduler.wake(); }),
      admission(
          "", revocations_with(*store, environment.setup.kit), store->participants(),
          [this](const proto::Participant& changed) { store->put_participant(changed); }, environment.auditor,
          environment.log),
      arriving(environment.setup.workspace / "spool"),
      parts{.kit = environment.setup.kit,
            .config = environment.setup.config,
            .store = *store,
            .roster = roster,
            .auditor = environment.auditor,
            .drain_barrier = drain_barrier,
            .counters = environment.counters,
            .reserve = environment.reserve,
            .shelf = shelf,
            .arriving = arriving,
            .cluster = cluster,
            .workspace = environment.setup.workspace,
            .spool_folder = environment.setup.workspace / "spool",
            .log = environment.log,
            .quiet = environment.setup.quiet},
      scheduler(parts, *store,
                cluster != nullptr ? private_folder(environment.setup.cluster.blobs) : environment.setup.workspace,
                unbroken, environment.log),
      router(parts, scheduler, admission) {}

}  // namespace muster
