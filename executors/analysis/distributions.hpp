#pragma once

// The one place that includes Boost.Math. Each function gives NaN where it is undefined.

#include <optional>

namespace muster::analysis {

/// Two-sided: by Student's t with these degrees of freedom, or with none by the normal distribution.
double p_value(double statistic, std::optional<double> freedom = {});
/// How many standard errors a 95% interval reaches to each side.
double interval_factor(std::optional<double> freedom = {});
double chi_squared_p(double statistic, double freedom);
double log_factorial(double count);

}  // namespace muster::analysis
