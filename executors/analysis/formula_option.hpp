#pragma once

#include <muster/options.hpp>

#include "formula/formula.hpp"

namespace muster::analysis {

/// Reads the option `formula`, and has `check` look at it. A mistake gets the option's line. `example` also stands in
/// for a formula that is missing, which the runtime reports later.
template <class Check>
Formula read_formula(Options& options, const std::string& example, Check check) {
  const auto text = options.required<std::string>("formula", "as in " + example);
  try {
    Formula formula(text.empty() && std::ranges::count(options.keys(), "formula") == 0 ? example : text);
    check(formula);
    return formula;
  } catch (const InputError& error) {
    options.reject("formula", error.what());
  }
}

/// Throws formula_error unless an outcome with categories has two. The second is then the event.
inline void require_two_outcomes(const Formula& bound) {
  const Variable& outcome = bound.outcome;
  if (outcome.levels.size() > 2 || outcome.levels.size() == 1)
    throw bound.error(outcome.node, "an outcome that has not two categories",
                      "; say which is the event, as in I(" + outcome.name + " == \"" + outcome.levels.back() + "\")");
}

}  // namespace muster::analysis
