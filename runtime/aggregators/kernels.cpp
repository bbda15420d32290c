#include "kernels.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include <hwy/aligned_allocator.h>

// Highway includes this file again for each SIMD target, and picks one at run time.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels.cpp"
#include <hwy/foreach_target.h>  // NOLINT(misc-header-include-cycle)
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace muster::aggregators::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// Squares are summed in their own precision over this many values, and in float64 from there on. They are squares of
/// differences, never expanded into products, which would cancel where updates nearly agree.
constexpr std::size_t run = 1024;

template <class D, class T>
HWY_INLINE hn::Vec<D> load_wide(D wide, const T* values) {
  if constexpr (std::is_same_v<T, float>)
    return hn::PromoteTo(wide, hn::LoadU(hn::Rebind<float, D>(), values));
  else
    return hn::LoadU(wide, values);
}

template <class T>
void accumulate(double* HWY_RESTRICT sums, const T* HWY_RESTRICT values, std::size_t count, double weight) {
  const hn::ScalableTag<double> wide;
  const auto factor = hn::Set(wide, weight);
  std::size_t i = 0;
  for (; i + hn::Lanes(wide) <= count; i += hn::Lanes(wide))
    hn::StoreU(hn::Add(hn::LoadU(wide, sums + i), hn::Mul(load_wide(wide, values + i), factor)), wide, sums + i);
  for (; i < count; ++i) sums[i] += weight * values[i];
}

/// For the few values after the last vector, and for a run whose sum has overflowed in float32.
template <class T>
double plain_distance(const T* a, const T* b, std::size_t first, std::size_t end) {
  double sum = 0;
  for (std::size_t i = first; i < end; ++i) {
    const double gap = static_cast<double>(a[i]) - (b == nullptr ? 0 : b[i]);
    sum += gap * gap;
  }
  return sum;
}

template <class T>
double distance(const T* a, const T* b, std::size_t count) {
  const hn::ScalableTag<T> d;
  const std::size_t lanes = hn::Lanes(d);
  const std::size_t whole = count - (count % (4 * lanes));
  double total = plain_distance(a, b, whole, count);
  for (std::size_t first = 0; first < whole; first += run) {
    const std::size_t end = std::min(first + run, whole);
    std::array sums{hn::Zero(d), hn::Zero(d), hn::Zero(d), hn::Zero(d)};
    for (std::size_t i = first; i < end; i += 4 * lanes) {
      for (std::size_t k = 0; k < 4; ++k) {
        const auto gap =
            hn::Sub(hn::LoadU(d, a + i + (k * lanes)), b == nullptr ? hn::Zero(d) : hn::LoadU(d, b + i + (k * lanes)));
        sums[k] = hn::MulAdd(gap, gap, sums[k]);
      }
    }
    const T sum = hn::ReduceSum(d, hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3])));
    total += std::isinf(sum) ? plain_distance(a, b, first, end) : sum;
  }
  return total;
}

template <class T>
void difference(T* HWY_RESTRICT out, const T* a, const T* b, std::size_t count) {
  const hn::ScalableTag<T> d;
  std::size_t i = 0;
  for (; i + hn::Lanes(d) <= count; i += hn::Lanes(d))
    hn::StoreU(hn::Sub(hn::LoadU(d, a + i), hn::LoadU(d, b + i)), d, out + i);
  for (; i < count; ++i) out[i] = a[i] - b[i];
}

/// Rows i and i + 1 against j to j + 3: six loads feed eight sums.
template <class T>
HWY_INLINE void add_eight_distances(const Block<T>& block, std::size_t i, std::size_t j, std::size_t first,
                                    std::size_t end, double* out) {
  const hn::ScalableTag<T> d;
  const auto row = [&](std::size_t index) { return block.row(std::min(index, block.rows - 1)).data(); };
  const std::array<const T*, 2> left{row(i), row(i + 1)};
  const std::array<const T*, 4> right{row(j), row(j + 1), row(j + 2), row(j + 3)};
  std::array sums{hn::Zero(d), hn::Zero(d), hn::Zero(d), hn::Zero(d),
                  hn::Zero(d), hn::Zero(d), hn::Zero(d), hn::Zero(d)};
  for (std::size_t at = first; at < end; at += hn::Lanes(d)) {
    HWY_UNROLL(8)
    for (std::size_t k = 0; k < 8; ++k) {
      const auto gap = hn::Sub(hn::LoadU(d, left[k % 2] + at), hn::LoadU(d, right[k / 2] + at));
      sums[k] = hn::MulAdd(gap, gap, sums[k]);
    }
  }
  std::array<T, 8> totals{};
  HWY_UNROLL(8)
  for (std::size_t k = 0; k < 8; ++k) totals[k] = hn::ReduceSum(d, sums[k]);
  for (std::size_t k = 0; k < 8; ++k)
    if (const std::size_t a = i + (k % 2), b = j + (k / 2); a < b && b < block.rows)
      out[(a * block.rows) + b] +=
          std::isinf(totals[k]) ? plain_distance(left[k % 2], right[k / 2], first, end) : totals[k];
}

template <class T>
void distances(const Block<T>& block, double* out) {
  const std::size_t padded = hwy::RoundUpTo(block.columns, tile);
  for (std::size_t first = 0; first < padded; first += run)
    for (std::size_t i = 0; i < block.rows; i += 2)
      for (std::size_t j = i + 1; j < block.rows; j += 4)
        add_eight_distances(block, i, j, first, std::min(first + run, padded), out);
}

/// Copies a tile of each row into `sorted`, and sorts its columns: each comparison orders two rows in all lanes.
template <class T>
HWY_INLINE void sort_tile(const Block<T>& block, std::size_t first, const Statistic& statistic,
                          T* HWY_RESTRICT sorted) {
  const hn::CappedTag<T, tile> d;
  for (std::size_t row = 0; row < block.rows; ++row) {
    for (std::size_t at = 0; at < tile; at += hn::Lanes(d)) {
      const auto value = hn::LoadU(d, block.row(row).data() + first + at);
      hn::StoreU(hn::IfThenElse(hn::Lt(hn::Abs(value), hn::Inf(d)), value, hn::Inf(d)), d, sorted + (row * tile) + at);
    }
  }
  for (const auto& [low, high] : statistic.network) {
    T* HWY_RESTRICT lower = sorted + (low * tile);
    T* HWY_RESTRICT higher = sorted + (high * tile);
    for (std::size_t at = 0; at < tile; at += hn::Lanes(d)) {
      const auto a = hn::LoadU(d, lower + at);
      const auto b = hn::LoadU(d, higher + at);
      hn::StoreU(hn::Min(a, b), d, lower + at);
      hn::StoreU(hn::Max(a, b), d, higher + at);
    }
  }
}

/// The values nearest the median are a window of the sorted ones. This moves that window into the first `kept` rows,
/// in some order, and marks the columns where a value inside and another outside are equally near.
template <class T>
HWY_INLINE void slide_window(T* sorted, std::size_t rows, std::size_t kept, std::array<T, tile>& medians,
                             std::array<T, tile>& tied) {
  const hn::CappedTag<T, tile> d;
  for (std::size_t at = 0; at < tile; at += hn::Lanes(d)) {
    const auto median = hn::LoadU(d, sorted + (rows / 2 * tile) + at);
    auto ties = hn::MaskFalse(d);
    for (std::size_t place = 0; place < kept && place + kept < rows; ++place) {
      auto inside = hn::LoadU(d, sorted + (place * tile) + at);
      for (std::size_t rival = place + kept; rival < rows; rival += kept) {
        const auto above = hn::LoadU(d, sorted + (rival * tile) + at);
        const auto behind = hn::Sub(median, inside);
        const auto ahead = hn::Sub(above, median);
        ties = hn::Or(ties, hn::And(hn::Eq(behind, ahead), hn::Ne(inside, above)));
        inside = hn::IfThenElse(hn::Gt(behind, ahead), above, inside);
      }
      hn::StoreU(inside, d, sorted + (place * tile) + at);
    }
    hn::StoreU(median, d, medians.data() + at);
    hn::StoreU(hn::IfThenElseZero(ties, hn::Set(d, 1)), d, tied.data() + at);
  }
}

template <class T>
HWY_INLINE void sum_rows(const T* rows, std::size_t count, double* sums) {
  const hn::CappedTag<double, tile / 4> wide;
  for (std::size_t at = 0; at < tile; at += 4 * hn::Lanes(wide)) {
    std::array four{hn::Zero(wide), hn::Zero(wide), hn::Zero(wide), hn::Zero(wide)};
    for (std::size_t row = 0; row < count; ++row)
      for (std::size_t k = 0; k < 4; ++k)
        four[k] = hn::Add(four[k], load_wide(wide, rows + (row * tile) + at + (k * hn::Lanes(wide))));
    for (std::size_t k = 0; k < 4; ++k) hn::StoreU(four[k], wide, sums + at + (k * hn::Lanes(wide)));
  }
}

/// Sorting has lost the rows' order, which settles a tie.
template <class T>
double sum_nearest(const Block<T>& block, std::size_t column, double median, std::size_t kept) {
  std::vector<std::pair<double, std::size_t>> order;
  for (std::size_t row = 0; row < block.rows; ++row) {
    const double gap = std::abs(block.row(row)[column] - median);
    order.emplace_back(std::isfinite(gap) ? gap : HUGE_VAL, row);
  }
  std::ranges::sort(order);
  double sum = 0;
  for (std::size_t i = 0; i < kept; ++i) sum += block.row(order[i].second)[column];
  return sum;
}

template <class T>
void reduce(const Block<T>& block, const Statistic& statistic, double* out) {
  const auto buffer = hwy::AllocateAligned<T>(block.rows * tile);
  T* sorted = buffer.get();
  const std::size_t kept = statistic.kept;
  const std::size_t lowest = statistic.around_median ? 0 : (block.rows - kept + 1) / 2;
  std::array<T, tile> medians{};
  std::array<T, tile> tied{};
  for (std::size_t first = 0; first < block.columns; first += tile) {
    sort_tile(block, first, statistic, sorted);
    if (statistic.around_median) slide_window(sorted, block.rows, kept, medians, tied);
    std::array<double, tile> sums;
    sum_rows(sorted + (lowest * tile), kept, sums.data());
    const std::size_t count = std::min(tile, block.columns - first);
    for (std::size_t at = 0; at < count && statistic.around_median; ++at)
      if (tied[at] != 0) sums[at] = sum_nearest(block, first + at, medians[at], kept);
    for (std::size_t at = 0; at < count; ++at) out[first + at] = sums[at] / static_cast<double>(kept);
  }
}

}  // namespace
}  // namespace muster::aggregators::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace muster::aggregators {

template <class T>
void add_weighted(std::span<double> sums, std::span<const T> values, double weight) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(accumulate<T>)(sums.data(), values.data(), sums.size(), weight);
}

template <class T>
double squared_distance(std::span<const T> a, std::span<const T> b) {
  HWY_EXPORT_T(table, distance<T>);
  return HWY_DYNAMIC_DISPATCH_T(table)(a.data(), b.empty() ? nullptr : b.data(), a.size());
}

template <class T>
void subtract(std::span<T> out, std::span<const T> a, std::span<const T> b) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(difference<T>)(out.data(), a.data(), b.data(), out.size());
}

template <class T>
void reduce_columns(const Block<T>& block, const Statistic& statistic, std::span<double> out) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(reduce<T>)(block, statistic, out.data());
}

template <class T>
void add_distances(const Block<T>& block, std::span<double> sums) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(distances<T>)(block, sums.data());
}

template void add_weighted(std::span<double>, std::span<const float>, double);
template void add_weighted(std::span<double>, std::span<const double>, double);
template double squared_distance(std::span<const float>, std::span<const float>);
template double squared_distance(std::span<const double>, std::span<const double>);
template void subtract(std::span<float>, std::span<const float>, std::span<const float>);
template void subtract(std::span<double>, std::span<const double>, std::span<const double>);
template void reduce_columns(const Block<float>&, const Statistic&, std::span<double>);
template void reduce_columns(const Block<double>&, const Statistic&, std::span<double>);
template void add_distances(const Block<float>&, std::span<double>);
template void add_distances(const Block<double>&, std::span<double>);

// Batcher's merge exchange, which sorts any number of rows.
Statistic::Statistic(std::size_t rows, std::size_t kept, bool around_median)
    : kept(kept), around_median(around_median) {
  const std::size_t half = std::bit_ceil(rows) / 2;
  for (std::size_t bit = half; bit > 0; bit /= 2) {
    std::size_t gap = bit;
    for (std::size_t span = half, set = 0; gap > 0; gap = span - bit, span /= 2, set = bit)
      for (std::size_t i = 0; i + gap < rows; ++i)
        if ((i & bit) == set) network.emplace_back(i, i + gap);
  }
}

}  // namespace muster::aggregators
#endif
