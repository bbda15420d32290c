#pragma once

#include <muster/scoring.hpp>

#include "objective.hpp"
#include "trees/grower.hpp"

namespace muster::boosting {

/// The controller's `params`, under XGBoost's names and defaults.
struct Params {
  explicit Params(Options& options);
  /// With the number of classes settled. Throws InputError if the job's data does not suit it.
  Objective objective_for(const DataSpec& data) const;

  Objective objective;
  std::optional<std::size_t> classes;
  GrowthRules rules;
  double subsample;
  std::size_t max_bin;
  std::optional<double> base_score;
  Names metrics;
};

/// The controller, as far as a site needs it: sites take the `params` from the signed job, never from a task.
class ControllerWithParams : public Controller, public ScoresModels {
 public:
  virtual const Params& params() const = 0;
};

}  // namespace muster::boosting
