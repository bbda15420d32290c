#pragma once

#include "site_rows.hpp"
#include "trees/cox.hpp"

namespace muster::boosting {

/// One of a site's splits under the agreed bins, on the site's device, with its margins under the trees so far.
class BinnedSplit {
 public:
  /// The source must outlive it.
  BinnedSplit(std::string name, const SiteRows& source, const Names& columns, const Edges& edges,
              const Objective& objective, Context& context);
  BinnedSplit(const BinnedSplit&) = delete;
  BinnedSplit& operator=(const BinnedSplit&) = delete;

  const Labels& labels() const { return labels_; }
  BinnedRows& rows() { return *rows_; }
  /// As BinnedRows::find_slopes, for any objective.
  Slope find_slopes();
  /// Adds the sums of its metrics to a result, or a flag if it has fewer rows than `floor`.
  void report(Payload& result, const Names& metrics, std::size_t floor);

 private:
  double sum_of(const std::string& metric);

  const std::string name_;
  const Labels& labels_;
  /// For `cox` alone.
  std::vector<float> weights_;
  std::optional<RiskSets> risk_sets_;
  /// The rows behind the metrics, and their weight. For `cox`, those are the events.
  std::size_t counted_ = 0;
  double weight_ = 0;
  /// The part of the Poisson loss that no tree changes.
  double log_factorials_ = 0;
  std::unique_ptr<BinnedRows> rows_;
};

}  // namespace muster::boosting
