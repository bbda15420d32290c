#pragma once

#include "broker/auditor.hpp"
#include "broker/task_broker.hpp"
#include "rounds/job_state.hpp"
#include "server/jobs/loaded_job.hpp"

namespace muster {

/// Keeps the record of which build of each plugin a job has run where, and sees to it that all have one version, unless
/// the job's `plugins` says which versions it takes. For the job's own thread.
class PluginRoll {
 public:
  PluginRoll(LoadedJob& job, std::string id, TaskBroker& broker, const Roster& roster, const Auditor& auditor,
             std::string server);

  /// See RoundHost::check_plugins. Before the first round, a difference throws SitesDeclined, which names the sites.
  /// Later, the site that differs is left out.
  std::string check(const Members& members, JobState& state);

 private:
  using Record = proto::Checkpoint::Plugin;

  /// The builds that the members and the server have now, each with those that have it.
  std::vector<Record> in_use(const Members& members) const;
  bool must_agree(const proto::PluginBuild& build) const;
  void require_agreement(const std::vector<Record>& builds) const;
  /// Takes out of the job, and of `now`, the sites whose version is not that which the job began with.
  bool leave_out_others(Record& now, const JobState& state);
  void record(const Record& now, JobState& state) const;

  const LoadedJob& job_;
  const std::string id_;
  TaskBroker& broker_;
  const Roster& roster_;
  const Auditor& auditor_;
  const std::string server_;
  /// Whether the job's sites run any plugin, so that they must be heard from before the first round.
  bool sites_have_plugins_;
  PluginUses uses_;
  /// The members at the last check that had no more to wait for.
  std::optional<std::vector<std::string>> checked_;
};

}  // namespace muster
