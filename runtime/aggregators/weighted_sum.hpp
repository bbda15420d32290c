#pragma once

#include <span>

namespace muster::aggregators {

/// sums[i] += weight * values[i]. The product and the sum are rounded apart, so every SIMD target gives the same bits.
void add_weighted(std::span<double> sums, std::span<const float> values, double weight);
void add_weighted(std::span<double> sums, std::span<const double> values, double weight);

}  // namespace muster::aggregators
