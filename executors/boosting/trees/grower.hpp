#pragma once

#include <functional>
#include <span>

#include "tree.hpp"

namespace muster::boosting {

/// XGBoost's parameters of the same names.
struct GrowthRules {
  double eta = 0.3;
  int max_depth = 6;
  double lambda = 1;
  double alpha = 0;
  double gamma = 0;
  double min_child_weight = 1;
  double max_delta_step = 0;
  double colsample = 1;
};

/// The powers of two that bring the largest magnitudes to below 2^30.
Scales scales_for(Slope largest);

/// Adds all rows' histograms of these nodes to `sums`, which are 0.
using AskHistograms =
    std::function<void(const std::vector<Tree>& growing, const std::vector<NodeOfTree>& nodes, std::span<Sums> sums)>;

struct Growth {
  GrowthRules rules;
  /// See slots_of.
  std::vector<std::uint32_t> slots;
  std::size_t outputs = 1;
  Scales scales;
  std::uint64_t seed = 0;
};

/// Grows one round's trees, a level at a time.
std::vector<Tree> grow(const Growth& growth, const AskHistograms& ask);

}  // namespace muster::boosting
