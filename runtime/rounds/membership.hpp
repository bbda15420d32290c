#pragma once

#include <map>
#include <string>

#include "broker/task_broker.hpp"
#include "core/job/component_host.hpp"
#include "rounds/job_state.hpp"

namespace muster {

/// Decides who is in a running job, and fires the events that say so. For the job's own thread.
class Membership {
 public:
  /// Whether a site that connects later is taken in. An edge's rounds are among the sites that the server has chosen.
  /// A clone keeps to the sites of its origin, so the server invites no other that it does not need.
  enum class Newcomers { join, join_a_clone, stay_out };

  Membership(ComponentHost& run, SiteNeeds needs, Newcomers newcomers, TaskBroker& broker, const Roster& roster)
      : run_(run), needs_(std::move(needs)), newcomers_(newcomers), broker_(broker), roster_(roster) {}

  struct Roll {
    Members members;
    /// What the next round waits for. Empty if it can begin.
    std::string waiting;
  };
  /// `committed` is null before the first checkpoint. Throws Error if the sites that left have left the job too few
  /// sites.
  Roll call_roll(const Members* committed);
  /// Why each of the first 1,000 sites that the server has ever seen is not among `members`, unless it has left the
  /// job.
  std::map<std::string, std::string> absent(const Members& members, const Attendance& attendance) const;
  /// The members that only score models. A site that has not been heard from since a restart is as it was `before`.
  std::set<std::string> external(const Members& members, const std::set<std::string>& before) const;
  /// Fires `site_lost` and `site_joined` for members that have gone or come back.
  void announce_changes();
  /// A site that the job did without until now must not be able to fail it. Leaves out those that failed in
  /// this attempt, and returns whether there were any.
  bool leave_out_newcomers(const proto::RoundRecord& failed, const Members& committed);

 private:
  void announce(Event event, const std::string& site);
  /// The sites whose approval the next round waits for: members, after a retune, or else others that could take the
  /// place of sites that have left.
  std::vector<std::string> awaited_owners(const std::vector<std::string>& present, const Attendance& attendance) const;
  /// Takes the sites that an admin has disabled out of the job, if the rest are enough.
  void leave_out_disabled(std::vector<std::string> members);

  ComponentHost& run_;
  const SiteNeeds needs_;
  const Newcomers newcomers_;
  TaskBroker& broker_;
  const Roster& roster_;
  /// Each member, with whether the last event about it said that it is lost.
  std::map<std::string, bool> announced_;
  std::uint64_t roster_changes_ = 0;
};

}  // namespace muster
