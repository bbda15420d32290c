#pragma once

#include "core/plugins/catalog.hpp"
#include "rounds/round_loop.hpp"
#include "support/memory_message.hpp"

namespace muster::test {

/// A real round loop and broker for the sites a, b and c. Its controller is a test's function, and it commits to
/// memory.
class ScriptedJob : public Committer, public Controller {
 public:
  static constexpr Duration site_timeout = std::chrono::seconds(30);

  explicit ScriptedJob(bool real_time)
      : roster("", {}, site_timeout, {}, [] {}, [this, real_time] { return real_time ? Clock::now() : time; }) {
    for (const std::string& site : sites) {
      send_heartbeat(roster, site);
      broker.invite(site);
      progress.committed.members[site];
    }
  }

  /// Runs to the last round, or throws what the loop throws.
  void run(Timekeeper& timekeeper, const std::stop_token& stop = {}) {
    const RoundHost host{components_, spec_, broker, roster, timekeeper, signals, "server", stop};
    Membership membership(components_, {}, Membership::Newcomers::join, broker, roster);
    RoundLoop(host, progress, membership, *this).run(*this, [] { return true; });
  }

  int rounds() const override { return round_count; }
  RoundPolicy policy() const override { return round_policy; }
  void run_round(Round& round) override { script(round); }
  void on_late_result(const Result& result, Context& context) override {
    late.push_back(fmt::format("{} of round {}", result.site, context.task().round));
  }

  void commit(Attempt& attempt, const RoundPolicy& /*policy*/) override {
    history.push_back(fmt::format("round {} {}", attempt.round.round, attempt.record.ok() ? "committed" : "skipped"));
  }
  void record_failure(const proto::RoundRecord& record) override {
    history.push_back(fmt::format("attempt {} at round {} failed", record.attempt(), record.round()));
  }

  const std::vector<std::string> sites{"a", "b", "c"};
  int round_count = 1;
  RoundPolicy round_policy;
  std::function<void(Round&)> script;
  std::vector<std::string> history;
  std::vector<std::string> late;

  /// What the clock shows, unless it is the real one.
  Instant time = Instant() + std::chrono::hours(1);
  Roster roster;
  TaskBroker broker{"job", roster, std::filesystem::temp_directory_path(), {}, {}};
  RoundSignals signals{broker, roster};
  JobProgress progress;

 private:
  Catalog catalog_;
  JobSpec spec_;
  ComponentHost components_{{}, catalog_};
};

}  // namespace muster::test
