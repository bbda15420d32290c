#include "distributions.hpp"

#include <boost/math/distributions/chi_squared.hpp>
#include <boost/math/distributions/normal.hpp>
#include <boost/math/distributions/students_t.hpp>

namespace muster::analysis {

double p_value(double statistic, std::optional<double> freedom) {
  if (!std::isfinite(statistic) || freedom.value_or(1) <= 0) return NAN;
  return 2 * (freedom ? cdf(boost::math::students_t(*freedom), -std::abs(statistic))
                      : cdf(boost::math::normal(), -std::abs(statistic)));
}

double interval_factor(std::optional<double> freedom) {
  if (freedom.value_or(1) <= 0) return NAN;
  return freedom ? quantile(boost::math::students_t(*freedom), 0.975) : quantile(boost::math::normal(), 0.975);
}

double chi_squared_p(double statistic, double freedom) {
  if (!std::isfinite(statistic) || freedom <= 0) return NAN;
  return cdf(complement(boost::math::chi_squared(freedom), std::max(statistic, 0.0)));
}

double log_factorial(double count) { return boost::math::lgamma(count + 1); }

}  // namespace muster::analysis
