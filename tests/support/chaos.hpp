#pragma once

#include "support/federation.hpp"

namespace muster::test {

/// Runs a job while sending SIGKILL to the server, an agent or a worker at random moments, `kills` times and at most
/// twice between commits, and then aborts it.
Results kill_during(Federation& federation, const std::string& job, int sites, int kills, unsigned seed);
/// Does that to a job with a component that keeps state, and then runs as many rounds undisturbed. Returns the two
/// results, the disturbed first.
std::pair<Results, Results> run_with_kills(Federation& federation, int sites, int kills, unsigned seed);

}  // namespace muster::test
