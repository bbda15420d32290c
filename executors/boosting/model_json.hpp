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

}  // namespace muster::boosting
