#pragma once

#include "forest.hpp"

namespace muster::boosting {

/// Writes a forest in XGBoost's JSON format. It remembers each tree's text, since the file is written every round.
class ModelWriter {
 public:
  /// The trees from `fresh` on may differ from those of the last call.
  std::string write(const Forest& forest, std::size_t fresh, const Objective& objective, const DataSpec& data,
                    bool stops_early);

 private:
  Names trees_;
};

/// inference.json, for `muster predict`.
std::string describe_inference(const Forest& forest, const Objective& objective, const DataSpec& data,
                               bool stopped_early);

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
