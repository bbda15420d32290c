#pragma once

#include "scripts/script.hpp"

namespace muster::python {

/// Turns the scores and labels that a script has sent into an evaluation's sums, so that none of them leaves the site.
/// `sent` has them as tensors, with the script's own metrics, and `categories` the texts behind each subgroup's codes.
Payload sums_of_scores(const Payload& sent, const Json& categories, const std::string& script, Context& context);

}  // namespace muster::python
