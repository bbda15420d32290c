#pragma once

#include <span>

#include "tree.hpp"

namespace muster::boosting {

/// Cox's partial likelihood over one site's rows, with Breslow's rule for ties. A row is compared only with the rows of
/// its own site, which is what stratifying by site means. A label is the time of an event, or minus that of censoring.
class RiskSets {
 public:
  /// `weights` has one for each row. Both must outlive it.
  RiskSets(std::span<const float> labels, std::span<const float> weights);

  /// `risks` are the predictions, which are hazard ratios.
  std::vector<Slope> slopes(std::span<const float> risks) const;
  /// Minus the logarithm of the likelihood.
  double loss(std::span<const float> risks) const;

 private:
  /// The rows of one time lie in `order_` before `end`.
  struct Time {
    std::size_t end;
    /// Their weight.
    double events;
  };
  /// For each time, the weighted risk of the rows that have lasted until then.
  std::vector<double> at_risk(std::span<const float> risks) const;

  std::span<const float> labels_;
  std::span<const float> weights_;
  std::vector<std::uint32_t> order_;
  std::vector<Time> times_;
};

}  // namespace muster::boosting
