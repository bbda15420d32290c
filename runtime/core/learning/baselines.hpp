#pragma once

#include <muster/scoring.hpp>

namespace muster {

/// Has each of the round's sites train and score a model of its own, and saves baselines.csv. `federated` are the job's
/// model's scores on the split, at that threshold. If that was `tuned` to this model, the figures that depend on it are
/// left out.
void compare_with_local(Round& round, const Examination& examination, const std::string& split,
                        const std::vector<Result>& federated, double threshold, bool tuned);

}  // namespace muster
