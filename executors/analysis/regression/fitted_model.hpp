#pragma once

#include "findings.hpp"
#include "regression/fit.hpp"

namespace muster::analysis {

/// Adds what `muster predict` needs of a GLM that has converged: inference.json and model.json.
void add_inference(Findings& findings, const Formula& formula, const DataSpec& data, const Design::Levels& levels,
                   Family family, const Fit& fit);

/// The evaluation of the job's `model` on the split that the task names. Throws Error unless that is a glm.model.
Payload score_fitted_model(const std::string& dataset, Context& context);

}  // namespace muster::analysis
