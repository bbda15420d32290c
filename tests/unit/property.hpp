#pragma once

#include <sstream>

#include <rapidcheck.h>

#include "support/check.hpp"

namespace muster::test {

/// Runs a RapidCheck property from a fixed seed, and fails the test with the smallest counterexample.
template <class Property>
void check_property(Property property, int cases = 200) {
  rc::detail::TestParams parameters;
  parameters.seed = 20261225;
  parameters.maxSuccess = cases;
  const auto result = rc::detail::checkTestable(property, rc::detail::TestMetadata(), parameters);
  std::ostringstream report;
  rc::detail::printResultMessage(result, report);
  CHECK_MESSAGE(result.template is<rc::detail::SuccessResult>(), report.str());
}

inline int pick(int least, int most) { return *rc::gen::resize(100, rc::gen::inRange(least, most + 1)); }

}  // namespace muster::test
