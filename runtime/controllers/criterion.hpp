#pragma once

#include <string>
#include <vector>

#include <muster/plugin.hpp>

namespace muster::controllers {

/// What makes one evaluation better than another: one metric, or the product of several.
class Criterion {
 public:
  /// Reads the metrics from option `key`, by default the loss, and `goal` beside it.
  Criterion(Options& options, const std::string& key, const std::string& help);

  /// Whether the job has named a metric.
  bool named() const { return named_; }
  /// Higher is better. NaN if a metric is undefined or absent.
  double score(const Metrics& metrics) const;
  /// Throws RoundFailed if the sites reported metrics, but not one that the job has named.
  void require(const Metrics& metrics, const std::string& split) const;

 private:
  std::vector<std::string> names_;
  bool named_ = false;
  bool rises_ = false;
};

}  // namespace muster::controllers
