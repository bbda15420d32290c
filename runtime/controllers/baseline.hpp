#pragma once

// Both halves of `baselines: [local]` for a model that executors train round by round.

#include <muster/scoring.hpp>

namespace muster::controllers {

/// Has a site train a model alone, and score it.
inline constexpr const char* baseline_task = "baseline";
/// Asks for that model.
inline constexpr const char* baseline_model_task = "baseline.model";

std::vector<HelperTask> baseline_helper();
/// Call it in each round before training. The sites' own models start from the model of round 1.
void keep_first_model(Round& round);
void add_baselines(Round& round, Examination& examination, bool may_travel);

}  // namespace muster::controllers
