#pragma once

#include <functional>

#include "regression/likelihood.hpp"

namespace muster::analysis {

/// A fitted model. Its coefficients are the intercept, if it has one, and then the design's columns.
struct Fit {
  enum class Ending { converged, separated, not_converged };
  struct Setup {
    Family family = Family::gaussian;
    bool intercept = true;
    bool robust = false;
    int max_iterations = 50;
  };
  /// Gives the sums over all rows, or nothing if one of them has overflowed.
  using Ask = std::function<std::optional<Sums>(const Request& request)>;

  /// Fisher's scoring, which for Cox is Newton's method. Throws Error if the columns are too large to square.
  Fit(const Setup& setup, const Design& design, std::int64_t rows, const Ask& ask);

  Ending ending = Ending::not_converged;
  int iterations = 0;
  /// NaN for a coefficient that is aliased or infinite, and for all if the fit has not converged.
  VectorXd estimates;
  VectorXd errors;
  /// By coefficient: its column follows from earlier ones.
  std::vector<bool> aliased;
  /// It is aliased, or has taken over the meaning of one that is.
  std::vector<bool> entangled;
  std::vector<bool> infinite;
  Index rank = 0;
  double deviance = NAN;
  /// For Cox, the deviance with all coefficients at 0.
  double null_deviance = NAN;
  double saturated = 0;
  double dispersion = 1;
};

}  // namespace muster::analysis
