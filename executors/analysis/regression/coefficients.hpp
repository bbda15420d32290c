#pragma once

// A fit's tables: the pooled coefficients, each site's own, and their meta-analysis.

#include "findings.hpp"
#include "regression/fit.hpp"

namespace muster::analysis {

/// Adds coefficients.csv, the fit's figures and its sentences. `terms` names the coefficients.
void add_coefficients(Findings& findings, const Fit::Setup& model, const Names& terms, const Fit& fit,
                      std::int64_t rows);

/// Adds sites.csv and meta_analysis.csv, from the answers to the task analysis.site_estimate.
void add_site_estimates(Findings& findings, Family family, const Names& terms, const std::vector<Result>& results);

}  // namespace muster::analysis
