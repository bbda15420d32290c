#pragma once

#include "objective.hpp"

namespace muster::boosting {

/// A model.json, ready to be run.
struct ParsedModel {
  Objective objective;
  /// Empty if they have only numbers.
  Names features;
  std::size_t width = 0;
  /// From [rows, features], with NaN where one is missing.
  Model::Predictor predict;
};
/// With only the first `iterations`, if any are given. Throws Error.
ParsedModel parse_model(std::string_view json, std::optional<std::int64_t> iterations);
/// The file of the job's `model`. Throws Error unless that is a boosting.model.
Bytes model_of_job(Context& context);

}  // namespace muster::boosting
