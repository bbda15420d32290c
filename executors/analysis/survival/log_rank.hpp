#pragma once

#include <span>

#include <Eigen/Core>

#include "survival/curve.hpp"

namespace muster::analysis {

/// What the log-rank test needs of some groups. The sums of several strata add up to those of the stratified test.
struct LogRankSums {
  explicit LogRankSums(const std::vector<Series>& groups);
  /// From `flat()` of `count` groups.
  LogRankSums(std::span<const double> flat, Eigen::Index count);

  std::vector<double> flat() const;
  static std::size_t flat_size(std::size_t count) { return count * (count + 1); }

  /// By group, its events less those that it would have if all were alike.
  Eigen::VectorXd excess;
  Eigen::MatrixXd variance;
};

void add_log_rank(Findings& findings, const LogRankSums& sums, bool stratified_by_site);

}  // namespace muster::analysis
