#pragma once

#include "rounds/membership.hpp"
#include "rounds/open_round.hpp"

namespace muster {

/// How one attempt at a round went. Nothing of it has been committed.
struct Attempt {
  proto::RoundRecord record;
  JobState next;
  /// The heads of the results that were aggregated, by site.
  std::map<std::string, Payload> contributions;
  bool finishes_early = false;
  /// No other attempt at this round can succeed.
  bool skips = false;
  /// Nor can one at any round.
  bool fatal = false;
};

/// Lets the host's controller run the round, between its two events. Only RoundCancelled passes.
Attempt run_attempt(const RoundHost& host, const TaskInfo& info, Members members);

}  // namespace muster
