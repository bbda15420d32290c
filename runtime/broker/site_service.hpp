#pragma once

#include "broker/admission.hpp"
#include "broker/task_broker.hpp"

namespace muster {

/// Answers the sites and edges that dial this place, which is a server or an edge. Safe from any thread.
class SiteService {
 public:
  SiteService(const Kit& kit, Roster& roster, Admission& admission)
      : kit_(kit), roster_(roster), admission_(admission) {}
  virtual ~SiteService() = default;

  Outgoing heartbeat(Request& request);
  Outgoing fetch(Request& request);
  Outgoing more_tensors(Request& request);
  Outgoing result(Request& request);
  Outgoing report(Request& request);
  Outgoing assignments(Request& request);
  Outgoing news(Request& request);
  Outgoing other_protocol(Request& request);
  Outgoing revocations(Request& request);

  /// The site that a request is made for: its sender, or the agent that an edge names. Throws Refusal unless that one
  /// is below the edge, and in good standing.
  std::string principal(const Identity& sender, const std::string& named) const;
  /// Throws Refusal unless the sender, or someone below it, has been given the job.
  void require_part_in(const Identity& sender, const std::string& job) const;

 protected:
  /// Null unless the job is running here.
  virtual std::shared_ptr<TaskBroker> broker(const std::string& job) = 0;
  /// Takes in those of a sender's revocations that are new here. Each is signed, so the sender need not be trusted.
  virtual void learn(const proto::RevocationList& list) = 0;
  /// Gets each report once the roster and the broker have.
  virtual void pass_on(const std::string& agent, const proto::Report& report) = 0;

 private:
  bool speaks_for(const std::string& edge, const std::string& agent) const;
  void take_report(const std::string& agent, const proto::Report& report);
  /// Returns false if it is not known yet whether the agent lies below the edge.
  bool take_presence(const std::string& edge, const proto::Presence& presence);

  const Kit& kit_;
  Roster& roster_;
  Admission& admission_;
};

}  // namespace muster
