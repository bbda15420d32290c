#pragma once

#include "findings.hpp"
#include "regression/fit.hpp"

namespace muster::analysis {

/// Adds what `muster predict` needs of a GLM that has converged: inference.json and model.json.
void add_inference(Findings& findings, const Formula& formula, const DataSpec& data, const Design::Levels& levels,
                   Family family, const Fit& fit);

}  // namespace muster::analysis
