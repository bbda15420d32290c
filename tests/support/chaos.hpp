#pragma once

#include "support/federation.hpp"

namespace muster::test {

/// Runs a job with a component that keeps state, while sending SIGKILL to the server, an agent or a worker at random
/// moments, `kills` times and at most twice between commits. Then runs as many rounds undisturbed.
/// Returns the two results, the disturbed first.
std::pair<Results, Results> run_with_kills(Federation& federation, int sites, int kills, unsigned seed);

}  // namespace muster::test
