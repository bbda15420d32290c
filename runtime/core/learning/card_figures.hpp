#pragma once

// From a scorecard's sums to figures with 95% intervals, and to curves.

#include <cmath>

#include "core/learning/card.hpp"

namespace muster {

struct Figure {
  std::string metric;
  double value = NAN;
  double low = NAN;
  double high = NAN;
  /// Whether it depends on the threshold.
  bool by_threshold = false;

  /// Its cells for the columns metric, value, conf_low and conf_high.
  std::string cells() const;
};

/// A share, with Wilson's interval.
Figure wilson(std::string metric, double part, double whole);
/// DeLong's standard error of the AUC, with a bin's scores as ties.
double delong_error(const std::vector<ScoreRow>& rows);
std::vector<Figure> figures_of(const GroupSums& group);
/// The figures of all rows of these results: from their scorecards if each has one, and otherwise their metrics.
std::vector<Figure> figures_of(const std::vector<Result>& results);

/// What follows from taking each score from `threshold` up for an event.
struct RocPoint {
  double threshold;
  double sensitivity;
  double specificity;
  double ppv;
};
/// From the highest threshold down, with a point at the foot of each bin that has rows. A merged bin's rows are spread
/// evenly over it. Empty unless the group has rows with and without the event.
std::vector<RocPoint> roc_of(const GroupSums& group);

}  // namespace muster
