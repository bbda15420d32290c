#pragma once

// This folder has the arithmetic of boosting: rows, histograms and splits. It knows nothing of jobs or tasks, so that
// nvcc can compile it, and so that `./dev gpu-check` can run it by itself.

#include <cstdint>
#include <vector>

namespace muster::boosting {

struct Node {
  /// Its right child follows its left one. A leaf has -1.
  std::int32_t left = -1;
  std::int32_t feature = 0;
  /// The last bin that goes left.
  std::int32_t bin = 0;
  std::int32_t missing_left = 0;
  /// What it adds to the margin as a leaf, with the rate applied.
  float value = 0;
  float gain = 0;
  float hessian = 0;
};
using Tree = std::vector<Node>;

/// A row's gradient and hessian.
struct Slope {
  float gradient = 0;
  float hessian = 0;
};

/// The same in the round's fixed point.
struct FixedSlope {
  std::int32_t gradient = 0;
  std::int32_t hessian = 0;
};

/// The powers of two that turn a Slope into a FixedSlope.
struct Scales {
  double gradient = 1;
  double hessian = 1;
};

/// Sums of gradients and hessians, in fixed point.
struct Sums {
  std::int64_t gradient = 0;
  std::int64_t hessian = 0;

  Sums operator+(const Sums& other) const { return {gradient + other.gradient, hessian + other.hessian}; }
  Sums operator-(const Sums& other) const { return {gradient - other.gradient, hessian - other.hessian}; }
  bool operator==(const Sums&) const = default;
};

/// A node of one of the round's trees, of which there is one for each output.
struct NodeOfTree {
  std::int32_t tree = 0;
  std::int32_t node = 0;
};

/// For each feature, the upper edge of each bin. A value goes into the first bin whose edge is above it.
using Edges = std::vector<std::vector<float>>;

/// Where each feature begins in a histogram, and at the end its size. A feature's last slot is for missing values.
inline std::vector<std::uint32_t> slots_of(const Edges& edges) {
  std::vector<std::uint32_t> slots{0};
  for (const auto& own : edges) slots.push_back(slots.back() + own.size() + 1);
  return slots;
}

}  // namespace muster::boosting
