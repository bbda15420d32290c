#pragma once

#include "objective.hpp"

// XGBoost's metrics, from sums that add up over sites.

namespace muster::boosting {

/// Those that suit an objective, with its default first.
Names metrics_for(Objective::Kind kind);
inline bool rises(const std::string& metric) { return metric.starts_with("auc"); }

/// Adds one split's sums to a site's result, as tensors whose names begin with the split's.
void add_scores(Payload& result, const std::string& split, const Names& metrics, std::span<const float> predictions,
                const Labels& labels);

/// One split's part of each site's result, with the site's own metrics. Sites without that split are left out.
std::vector<Result> scores_of(const std::vector<Result>& results, const std::string& split, const Names& metrics);
Metrics pooled(const std::vector<Result>& scores, const Names& metrics);

}  // namespace muster::boosting
