#pragma once

#include "broker/roster.hpp"
#include "core/job/job_spec.hpp"

namespace muster {

/// The sites' free places, during one pass over the jobs from the oldest on. A job that waits only for busy sites holds
/// the others that it needs, so that later jobs cannot keep overtaking it.
class Room {
 public:
  using Places = std::map<std::string, Roster::Places>;
  /// The roster must outlive this.
  Room(const Roster& roster, Places places) : roster_(roster), places_(std::move(places)) {}

  /// The online agents that have a place and a site that the job allows, and are ready for it.
  std::vector<std::string> agents_for(const SiteNeeds& needs, const Consent& consent) const;
  /// The online sites that the job allows, in order.
  std::vector<std::string> online_for(const SiteNeeds& needs) const;
  void take(const std::string& agent);

  /// What a job that has yet to begin waits for. Empty if it can begin.
  std::string claim_for_start(const SiteNeeds& job, const Consent& consent);
  /// The same for a job that goes on with these sites.
  std::string claim_for_return(const std::vector<std::string>& members);

 private:
  bool has_place(const std::string& site) const;
  /// As in "busy with other jobs (max_jobs): site-1".
  std::string describe_busy(const std::vector<std::string>& sites) const;
  void hold(const std::vector<std::string>& sites);

  const Roster& roster_;
  Places places_;
  /// Agents whose last place is being held for an earlier job.
  std::set<std::string> held_;
  std::optional<std::vector<std::string>> ever_seen_;
};

}  // namespace muster
