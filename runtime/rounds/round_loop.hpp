#pragma once

#include <limits>

#include "rounds/membership.hpp"
#include "rounds/round_host.hpp"
#include "rounds/tasks_in_flight.hpp"

namespace muster {

/// How one attempt at a round went.
struct Attempt {
  TaskInfo round;
  proto::RoundRecord record;
  /// What the attempt has made of the committed state.
  JobState next;
  /// The heads of the results that were aggregated, by site.
  std::map<std::string, Payload> contributions;
  bool finishes_early = false;
  /// No other attempt at this round can succeed.
  bool skips = false;
  /// No attempt at any round can succeed.
  bool fatal = false;
  /// It is fatal because the sites will not take part.
  bool declined = false;
  /// If it is set, the committer calls it with the next model as soon as that is encoded, on any thread, and the sites
  /// fetch the model while it is being stored.
  std::function<void(const EncodedTensors& model)> send_ahead;
};

/// Where the loop's rounds go: at a server into the store, and at an edge into memory. What these throw ends the loop.
class Committer {
 public:
  virtual ~Committer() = default;
  /// Makes `attempt.next` the state that the job goes on from. For a round that is skipped, the record is not ok.
  virtual void commit(Attempt& attempt, const RoundPolicy& policy) = 0;
  /// Records an attempt that changes nothing.
  virtual void record_failure(const proto::RoundRecord& record) = 0;
};

/// The one loop over rounds, for a server, an edge and the seeded simulation. It waits for the job's sites, lets the
/// controller make an attempt, and then commits, tries again, skips the round or gives up, as the controller's policy
/// says. It has no thread, clock, socket or disk of its own: `host` gives it its time and its waiting, and `committer`
/// its commit.
///
/// Its calls throw RoundCancelled once `host.stop` is requested, and Error with the reason if the job cannot go on.
class RoundLoop {
 public:
  /// All four must outlive the loop.
  RoundLoop(const RoundHost& host, JobProgress& progress, Membership& membership, Committer& committer)
      : host_(host), progress_(progress), membership_(membership), committer_(committer), in_flight_(host.broker) {}

  /// Waits until the job has its sites. `committed` is null before the first checkpoint.
  Members gather(const Members* committed);
  /// Asks a site for the first model, among the members of the committed state. It commits nothing.
  Payload ask_for_first_model(const std::string& site);
  /// Runs the controller whose turn it is, from the committed round through `last` or to its end. Before each attempt
  /// it asks whether to `go_on`, and returns false if not.
  bool run(Controller& controller, const std::function<bool()>& go_on, int last = std::numeric_limits<int>::max());

 private:
  /// Lets the controller run one round, between its two events. Only RoundCancelled and faults of this machine pass.
  Attempt attempt(Controller& controller, const TaskInfo& round, Members members, const RoundPolicy& policy);
  /// Whether the round after this attempt is sure to begin by sending all sites the model as it is stored.
  bool sends_model_next(const Controller& controller, const Attempt& attempt) const;
  void send_ahead(const JobState& next, const EncodedTensors& model);
  void commit(Attempt& attempt, const RoundPolicy& policy);
  void handle_failure(Attempt& attempt, const RoundPolicy& policy);
  void wait_to_retry(const proto::RoundRecord& failed, const RoundPolicy& policy, int in_a_row);
  /// Fires the events that are due, and throws if the job must end.
  void check_job();
  /// Throws RoundFailed if the attempt must end.
  void check_attempt(const TaskInfo& round, const RoundPolicy& policy, Instant began);

  const RoundHost& host_;
  JobProgress& progress_;
  Membership& membership_;
  Committer& committer_;
  TasksInFlight in_flight_;
  /// In the last call of gather().
  bool has_waited_ = false;
};

}  // namespace muster
