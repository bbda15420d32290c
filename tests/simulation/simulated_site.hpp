#pragma once

#include "simulation/fragile_disk.hpp"
#include "simulation/witness.hpp"
#include "site/worker/task_pipeline.hpp"

namespace muster::test {

/// An answer on the network.
struct Packet {
  Answer answer;
  Witness::Origin origin;
};

/// A site's real task pipeline, state folder and ledger, on a fragile disk. Like a worker, it has one task at a time,
/// and sends its answer until the server has given a verdict.
class SimulatedSite final : Channel {
 public:
  SimulatedSite(std::string site, const JobSpec& job, Catalog& catalog, Witness& witness, Chance& chance)
      : name(std::move(site)), disk(chance), job_(job), catalog_(catalog), witness_(witness) {
    start(false);
  }

  /// Forgets all that it had in memory.
  void start(bool power_lost);
  /// Runs `task`, which leaves `unsent` unless the site dies meanwhile.
  void work();

  const std::string name;
  FragileDisk disk;
  std::optional<Fetched> task;
  Witness::Origin origin;
  std::optional<Packet> unsent;
  /// It does nothing before this: it is at work, or down.
  Instant away_until;

 private:
  bool send(const Cleared& result, const std::stop_token& stop) override;
  Fetched fetch(const std::stop_token& /*stop*/) override { return {}; }
  void pause(Duration /*time*/, const std::stop_token& /*stop*/) override {}
  void report(const proto::Report& report) override;

  const JobSpec& job_;
  Catalog& catalog_;
  Witness& witness_;
  std::optional<TaskPipeline> pipeline_;
};

}  // namespace muster::test
