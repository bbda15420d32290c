#pragma once

#include "analysis.hpp"
#include "regression/fit.hpp"

namespace muster::analysis {

/// A regression at one site. `formula` is not bound yet.
std::unique_ptr<SiteHalf> regression_half(const Formula& formula, const Fit::Setup& model, const SiteSetup& setup);

/// The data of a task after the first: the categories that occur anywhere, and the step.
Payload regression_task(const Formula& formula, const Design::Levels& levels, const Request& request);
/// How many columns the Sums of a step have.
inline Index size_of_sums(const Request& request) {
  return request.step == Request::Step::totals ? request.centre.size() : request.basis.cols();
}

}  // namespace muster::analysis
