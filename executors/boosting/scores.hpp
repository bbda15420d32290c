#pragma once

#include "objective.hpp"

// XGBoost's metrics, from sums that add up over sites.

namespace muster::boosting {

inline constexpr const char* cox_metric = "cox-nloglik";

/// Those that suit an objective, with its default first.
Names metrics_for(Objective::Kind kind);
inline bool rises(const std::string& metric) { return metric.starts_with("auc"); }

/// Adds one split's sums to a site's result, as tensors whose names begin with the split's. `sums` has one for each
/// metric, then what those are divided by, and then the count of the rows. `ranked` are the predictions, if a metric
/// rises.
void add_scores(Payload& result, const std::string& split, const std::vector<double>& sums,
                std::span<const float> ranked, const Labels& labels);

/// One split's part of each site's result, with the site's own metrics. Sites without that split are left out.
std::vector<Result> scores_of(const std::vector<Result>& results, const std::string& split, const Names& metrics);
/// Whether such a part has the histograms of scores that an AUC needs, which a site's policy can keep back.
bool has_ranking(const Result& scores);
/// An AUC is of the sites that have those.
Metrics pooled(const std::vector<Result>& scores, const Names& metrics);

}  // namespace muster::boosting
