#pragma once

#include <cstddef>
#include <span>
#include <utility>
#include <vector>

// The inner loops of the aggregators, in SIMD for the processor that runs them. T is float or double.

namespace muster::aggregators {

/// sums[i] += weight * values[i]. The product and the sum are rounded apart, so every SIMD target gives the same bits.
template <class T>
void add_weighted(std::span<double> sums, std::span<const T> values, double weight);

/// The sum of (a[i] - b[i])^2, where an empty `b` is zeros.
template <class T>
double squared_distance(std::span<const T> a, std::span<const T> b);

template <class T>
void subtract(std::span<T> out, std::span<const T> a, std::span<const T> b);

/// Rows of a block have zeros after their values, up to a multiple of this.
inline constexpr std::size_t tile = 64;

/// The same coordinates of several updates.
template <class T>
struct Block {
  T* values;
  std::size_t rows;
  std::size_t columns;
  std::size_t stride;

  std::span<T> row(std::size_t index) const { return {values + (index * stride), columns}; }
};

/// A mean of some of a column's sorted values. What is not finite sorts last.
struct Statistic {
  Statistic(std::size_t rows, std::size_t kept, bool around_median);

  /// How many values the mean is of: the middle ones, or those nearest the median.
  std::size_t kept;
  bool around_median;
  /// The comparisons that sort this many rows.
  std::vector<std::pair<std::size_t, std::size_t>> network;
};

template <class T>
void reduce_columns(const Block<T>& block, const Statistic& statistic, std::span<double> out);

/// Adds the squared distance of rows i and j to sums[i * rows + j], for each i < j.
template <class T>
void add_distances(const Block<T>& block, std::span<double> sums);

}  // namespace muster::aggregators
