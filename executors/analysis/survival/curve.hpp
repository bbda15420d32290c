#pragma once

#include "findings.hpp"

namespace muster::analysis {

/// One group's events and censorings, by step of time. Both have one length. They hold fractions where a site's merged
/// bin has been spread.
struct Series {
  std::string group;
  std::vector<double> events;
  std::vector<double> censored;
};

/// For each step, those who have not left before it.
std::vector<double> at_risk_of(const Series& series);

/// Adds curve.csv and the medians. No row of the file has a count from 1 to `floor` less one.
void add_curves(Findings& findings, const std::vector<Series>& groups, double step, std::int64_t floor);

}  // namespace muster::analysis
