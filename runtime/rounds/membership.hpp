#pragma once

#include <map>
#include <string>

#include "broker/task_broker.hpp"
#include "core/job/component_host.hpp"
#include "store/records.pb.h"

namespace muster {

/// A job's sites, each with the version of its durable state.
using Members = std::map<std::string, std::string>;

/// Decides who is in a running job, and fires the events that say so. For the job's own thread.
class Membership {
 public:
  Membership(ComponentHost& run, const SiteNeeds& needs, TaskBroker& broker, const Roster& roster)
      : run_(run), needs_(needs), broker_(broker), roster_(roster) {}

  struct Roll {
    Members members;
    /// What the next round waits for. Empty if it can begin.
    std::string waiting;
  };
  /// `committed` is null before the first checkpoint. Throws Error if the sites that left have left the job too few
  /// sites.
  Roll call_roll(const Members* committed);
  /// Fires `site_lost` and `site_joined` for members that have gone or come back.
  void announce_changes();
  /// A site that the job did without until now must not be able to fail it. Returns whether any had tried to.
  bool leave_out_newcomers(const proto::RoundRecord& failed, const Members& committed);

 private:
  void announce(Event event, const std::string& site);

  ComponentHost& run_;
  const SiteNeeds& needs_;
  TaskBroker& broker_;
  const Roster& roster_;
  /// Each member, with whether the last event about it said that it is lost.
  std::map<std::string, bool> announced_;
  std::uint64_t roster_changes_ = 0;
};

}  // namespace muster
