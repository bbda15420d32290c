#pragma once

#include "server/api/routes.hpp"
#include "server/reserve.hpp"
#include "server/server_setup.hpp"

namespace muster {

/// What a server keeps for as long as it runs, whether it leads or not.
struct ServerEnvironment {
  explicit ServerEnvironment(ServerSetup given);

  const ServerSetup setup;
  const File lock;
  Reserve reserve;
  const Log log;
  const Auditor auditor;
  Counters counters;
};

/// All that runs jobs. A server on its own has one for life, and one in a cluster for as long as it holds the lease.
struct Leader {
  /// `cluster` is null for a server on its own. `unbroken` says that the last leader did not crash.
  Leader(ServerEnvironment& environment, std::unique_ptr<Store> opened, ClusterStore* cluster, bool unbroken);

  const std::unique_ptr<Store> store;
  Roster roster;
  Admission admission;
  DrainBarrier drain_barrier;
  FileShelf shelf;
  ArrivingJobs arriving;
  const ServerParts parts;
  Scheduler scheduler;
  Router router;
};

}  // namespace muster
