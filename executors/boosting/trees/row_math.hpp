#pragma once

// What is worked out for one row, on a CPU and on a GPU alike. It uses only operations whose results IEEE 754 fixes,
// and both compilers are told not to contract a product and a sum, so both give the same bits. Libraries' exp and log
// would not. No function branches on a row's values, so that loops over rows become vector instructions.

#include <bit>
#include <cstddef>

#include "tree.hpp"

#ifdef __CUDACC__
#define MUSTER_ANY_DEVICE __host__ __device__ __forceinline__
#else
#define MUSTER_ANY_DEVICE [[gnu::always_inline]] inline
#endif

namespace muster::boosting {

template <class Number>
MUSTER_ANY_DEVICE Number larger(Number value, Number floor) {
  return value < floor ? floor : value;
}
template <class Number>
MUSTER_ANY_DEVICE Number smaller(Number value, Number ceiling) {
  return value > ceiling ? ceiling : value;
}

// NOLINTBEGIN(modernize-use-std-numbers): device code cannot refer to the host's constants
/// Its error is below 1e-11 before the one rounding, so it is nearly always the nearest float.
MUSTER_ANY_DEVICE float shared_exp(float value) {
  const double x = smaller(larger(value, -110.0F), 90.0F);
  // Adding this leaves the nearest whole number in the low bits.
  constexpr double rounder = 0x1.8p52;
  const double shifted = (x * 1.4426950408889634) + rounder;
  const double rest = x - ((shifted - rounder) * 0.6931471805599453);
  const double square = rest * rest;
  const double even =
      1 + (square * ((1 / 2.0) + (square * ((1 / 24.0) + (square * ((1 / 720.0) + (square * (1 / 40320.0))))))));
  const double odd =
      1 + (square * ((1 / 6.0) + (square * ((1 / 120.0) + (square * ((1 / 5040.0) + (square * (1 / 362880.0))))))));
  return static_cast<float>((even + (rest * odd)) *
                            std::bit_cast<double>((std::bit_cast<std::uint64_t>(shifted) + 1023) << 52U));
}

/// Minus the logarithm of a chance, which counts as at least 1e-16, as in XGBoost.
MUSTER_ANY_DEVICE double surprise(float chance) {
  const auto bits = std::bit_cast<std::int32_t>(larger(chance, 1e-16F));
  // The rest is then from the root of a half to that of two.
  const std::int32_t exponent = (bits - 0x3F3504F3) >> 23;
  const double rest = std::bit_cast<float>(bits - (exponent * (1 << 23)));
  const double ratio = (rest - 1) / (rest + 1);
  const double square = ratio * ratio;
  const double series =
      2 + (square * ((2 / 3.0) +
                     (square * ((2 / 5.0) + (square * ((2 / 7.0) + (square * ((2 / 9.0) + (square * (2 / 11.0))))))))));
  return -((exponent * 0.6931471805599453) + (ratio * series));
}
// NOLINTEND(modernize-use-std-numbers)

/// In the order of Objective::names.
enum class Loss { squared_error, logistic, softmax, poisson, cox };
/// Those that are a sum over rows. `poisson` leaves out the term that depends on the label alone.
enum class RowMetric { squared_error, absolute_error, logloss, error, poisson, class_logloss, class_error };

struct LossTerms {
  Loss kind = Loss::squared_error;
  /// Trees in a round.
  std::size_t outputs = 1;
  /// What the rows with the label 1 weigh, beside their own weights.
  float positive_weight = 1;
  /// What a Poisson hessian is multiplied by.
  float damping = 1;
};

/// One split's arrays, in the memory of the device that works on them. The last four are by output and then by row.
struct RowArrays {
  LossTerms loss;
  std::size_t rows = 0;
  const float* labels = nullptr;
  const float* weights = nullptr;
  float* margins = nullptr;
  float* predictions = nullptr;
  Slope* slopes = nullptr;
  FixedSlope* fixed = nullptr;
};

/// Fills in the row's predictions. `kind` is the arrays' own, given apart so that a loop can have it as a constant.
MUSTER_ANY_DEVICE void predict_row(Loss kind, const RowArrays& arrays, std::size_t row) {
  const float* margins = arrays.margins;
  float* predictions = arrays.predictions;
  if (kind == Loss::squared_error) predictions[row] = margins[row];
  if (kind == Loss::logistic) predictions[row] = 1 / (1 + shared_exp(-margins[row]));
  if (kind == Loss::poisson || kind == Loss::cox) predictions[row] = shared_exp(margins[row]);
  if (kind != Loss::softmax) return;
  const std::size_t end = arrays.rows * arrays.loss.outputs;
  float top = margins[row];
  double total = 0;
  for (std::size_t at = row; at < end; at += arrays.rows) top = larger(margins[at], top);
  for (std::size_t at = row; at < end; at += arrays.rows) total += predictions[at] = shared_exp(margins[at] - top);
  for (std::size_t at = row; at < end; at += arrays.rows) predictions[at] /= static_cast<float>(total);
}

/// XGBoost's gradient and hessian. Those of `cox` depend on other rows, and come from cox.hpp.
MUSTER_ANY_DEVICE Slope slope_of(Loss kind, const RowArrays& arrays, std::size_t output, std::size_t row) {
  const float label = arrays.labels[row];
  const float prediction = arrays.predictions[(output * arrays.rows) + row];
  const float weight = arrays.weights[row] * (label == 1 ? arrays.loss.positive_weight : 1);
  float target = label;
  float hessian = 1;
  if (kind == Loss::logistic) hessian = prediction * (1 - prediction);
  if (kind == Loss::poisson) hessian = prediction * arrays.loss.damping;
  if (kind == Loss::softmax) {
    target = label == static_cast<float>(output) ? 1 : 0;
    hessian = 2 * prediction * (1 - prediction);
  }
  return {(prediction - target) * weight, larger(hessian, 1e-16F) * weight};
}

/// As whole numbers, the bits of magnitudes are in their order, with NaN above infinity.
MUSTER_ANY_DEVICE std::uint32_t magnitude_bits(float value) {
  return std::bit_cast<std::uint32_t>(value) & 0x7FFFFFFFU;
}

MUSTER_ANY_DEVICE std::int32_t in_fixed_point(float value, double scale) {
  const double scaled = value * scale;
  const double rounded = scaled + (scaled < 0 ? -0.5 : 0.5);
  // This order makes a number even of NaN.
  return static_cast<std::int32_t>(smaller(rounded > -0x1p31 ? rounded : -0x1p31, 0x1p31 - 1));
}
MUSTER_ANY_DEVICE FixedSlope in_fixed_point(Slope slope, Scales scales) {
  return {in_fixed_point(slope.gradient, scales.gradient), in_fixed_point(slope.hessian, scales.hessian)};
}

/// With the row's weight.
MUSTER_ANY_DEVICE double loss_of(RowMetric metric, const RowArrays& arrays, std::size_t row) {
  const float label = arrays.labels[row];
  const float prediction = arrays.predictions[row];
  const double miss = static_cast<double>(prediction) - label;
  double loss = 0;
  if (metric == RowMetric::squared_error) loss = miss * miss;
  if (metric == RowMetric::absolute_error) loss = larger(miss, -miss);
  if (metric == RowMetric::logloss) loss = surprise((label * prediction) + ((1 - label) * (1 - prediction)));
  if (metric == RowMetric::error) loss = prediction > 0.5F ? 1 - label : label;
  if (metric == RowMetric::poisson) loss = prediction + (label * surprise(prediction));
  if (metric == RowMetric::class_logloss)
    loss = surprise(arrays.predictions[(static_cast<std::size_t>(label) * arrays.rows) + row]);
  if (metric == RowMetric::class_error) {
    std::size_t top = row;
    for (std::size_t at = row; at < arrays.rows * arrays.loss.outputs; at += arrays.rows)
      top = arrays.predictions[at] > arrays.predictions[top] ? at : top;
    loss = top / arrays.rows == static_cast<std::size_t>(label) ? 0 : 1;
  }
  return loss * arrays.weights[row];
}

/// A metric adds up so many rows in order, and then those sums in order, whatever does the work.
inline constexpr std::size_t rows_in_a_partial_sum = 256;

/// `missing` is the feature's bin for missing values, which is its last.
MUSTER_ANY_DEVICE bool goes_left(const Node& node, std::uint32_t bin, std::uint32_t missing) {
  const auto last = static_cast<std::uint32_t>(node.bin);
  const std::uint32_t also_left = node.missing_left != 0 ? missing : 0;
  return (static_cast<unsigned>(bin <= last) | static_cast<unsigned>(bin == also_left)) != 0;
}

MUSTER_ANY_DEVICE std::uint32_t missing_bin(const std::uint32_t* slots, std::int32_t feature) {
  return slots[feature + 1] - slots[feature] - 1;
}

}  // namespace muster::boosting
