#pragma once

#include "rounds/open_attempt.hpp"

namespace muster {

/// The one way in for a site's answer, timely or late: it is decoded, passed through the protocols and the server's
/// filters, checked and recorded. The state that the site saved then counts with the attempt.
class ResultIntake {
 public:
  explicit ResultIntake(OpenAttempt& attempt) : attempt_(attempt) {}

  /// Records the privacy that the site says it has spent. That is spent even if the answer is no longer wanted.
  void note_spending(const Arrival& arrival);
  /// An answer that fails a check becomes a failure, and its site is told why. Only a FatalError and a MachineFault
  /// pass.
  Result admit(const Arrival& arrival, TaskContext& context, bool late);
  /// Gives pending results their tensors, and drops those of sites that fall away. See Round::unmask.
  void complete(std::vector<Result>& results, const AskStep& ask);

 private:
  /// Notes, in the round's record and the job's status, what the site has held back.
  void warn(const std::string& site, const std::string& predicate);
  /// Whether the answer names a new version of the site's state, which counts if the answer does.
  bool saves_state(const Arrival& arrival) const;
  /// Notes what the site says of its splits and its local layers.
  void note_data(const std::string& site, const proto::Result& message);
  /// Throws, with `step` set to the status that the failure gets.
  Payload examine(const Arrival& arrival, TaskContext& context, Status& step);
  IncomingResult decode(const Arrival& arrival);
  /// Keeps the record and the best models of the rounds that an edge has run.
  void take_edge_rounds(const Arrival& arrival);
  /// Gives each result the mean's tensors, once they have passed their task's checks.
  void share(SharedMean mean, std::vector<Result>& results);

  OpenAttempt& attempt_;
  /// The assignments of the pending results, by site. Their state stands if the site falls away.
  std::map<std::string, Assignment> pending_;
  /// The latest mean from an edge that has passed the checks, which the other results of its batch need not repeat.
  std::shared_ptr<const EdgeBatch> checked_batch_;
  std::vector<Tensor> checked_mean_;
};

}  // namespace muster
