#include <cmath>
#include <functional>
#include <numbers>
#include <numeric>
#include <utility>

#include <muster/privacy.hpp>

namespace muster {
namespace {

/// The logarithm of the normal distribution's tail beyond `x`, also where the tail itself underflows.
double log_tail(double x) {
  if (x < 30) return std::log(std::erfc(x / std::numbers::sqrt2) / 2);
  const double inverse = 1 / (x * x);
  return (-x * x / 2) - std::log(x * std::sqrt(2 * std::numbers::pi)) + std::log1p(inverse * ((3 * inverse) - 1));
}

/// Neighbouring numbers, of which only the second is `past` the point where that turns true.
std::pair<double, double> turning_point(const std::function<bool(double)>& past) {
  double low = 0;
  double high = 1;
  while (!past(high) && std::isfinite(high)) low = std::exchange(high, 2 * high);
  for (double middle = 0; middle = std::midpoint(low, high), low < middle && middle < high;)
    (past(middle) ? high : low) = middle;
  return {low, high};
}

}  // namespace

double gaussian_delta(double mu, double epsilon) {
  if (mu == 0) return 0;
  return std::exp(log_tail((epsilon / mu) - (mu / 2))) - std::exp(epsilon + log_tail((epsilon / mu) + (mu / 2)));
}

double gaussian_epsilon(double mu, double delta) {
  if (gaussian_delta(mu, 0) <= delta) return 0;
  return turning_point([&](double epsilon) { return gaussian_delta(mu, epsilon) <= delta; }).second;
}

double gaussian_mu(double epsilon, double delta) {
  return turning_point([&](double mu) { return gaussian_delta(mu, epsilon) > delta; }).first;
}

}  // namespace muster
