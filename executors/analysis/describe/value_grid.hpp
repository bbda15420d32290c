#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace muster::analysis {

/// The points that a column's values are rounded to for its histograms. They follow from the pooled mean and deviation,
/// since no site tells its least or greatest value. A value keeps three significant digits of its distance from the
/// centre, so that whole numbers such as ages stay exact, and a skewed column keeps its small values apart.
struct ValueGrid {
  /// On each side of the centre: 1,000 even steps, and then 900 in each of three decades.
  static constexpr std::int64_t reach = 3700;
  static constexpr std::int64_t size = (2 * reach) + 1;

  static ValueGrid around(double mean, double deviation) {
    if (!std::isfinite(mean)) return {};
    const double spread = deviation > 0 ? deviation : std::max(std::abs(mean) * 1e-9, 1e-9);
    const double unit = std::pow(10, std::ceil(std::log10(spread)));
    const double centre = std::abs(mean) < 20 * spread ? 0 : std::round(mean / unit) * unit;
    return {centre, std::pow(10, std::ceil(std::log10(std::max(spread, std::abs(mean - centre)))) - 5)};
  }

  std::int64_t point_of(double value) const {
    double steps = std::abs(value - centre) / finest;
    std::int64_t distance = 0;
    for (; steps >= 999.5 && distance < reach; distance += 900) steps /= 10;
    distance = steps < 1000 ? std::min<std::int64_t>(distance + std::llround(steps), reach) : reach;
    return reach + (value < centre ? -distance : distance);
  }

  double value_of(std::int64_t point) const {
    const std::int64_t distance = std::abs(point - reach);
    const std::int64_t decades = distance < 1000 ? 0 : (distance - 100) / 900;
    const double steps = static_cast<double>(distance - (900 * decades)) * std::pow(10, decades);
    // Dividing by a power of ten gives 0.3 where multiplying by its inverse gives 0.30000000000000004.
    return centre + ((point < reach ? -1 : 1) * (finest < 1 ? steps / std::round(1 / finest) : steps * finest));
  }

  double centre = 0;
  /// The step beside the centre, a power of ten.
  double finest = 1;
};

}  // namespace muster::analysis
