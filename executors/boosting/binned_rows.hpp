#pragma once

#include <variant>

#include "objective.hpp"

namespace muster::boosting {

/// By feature and then by row, with NaN where a value is missing.
using Features = std::vector<std::vector<float>>;

/// A row's gradient and hessian in the round's fixed point.
struct FixedSlope {
  std::int32_t gradient;
  std::int32_t hessian;
};

using RowList = std::span<const std::uint32_t>;

/// One split's rows as bin numbers, a byte each where they fit.
class BinnedRows {
 public:
  /// Only rows that are `trained` on can give histograms.
  BinnedRows(const Features& features, const Edges& edges, bool trained);

  std::size_t size() const { return rows_; }
  /// Puts the rows that go left at `node` first, keeping their order, and returns how many they are.
  std::size_t partition(const Node& node, std::span<std::uint32_t> rows, std::span<std::uint32_t> spare) const;
  void add_histogram(RowList rows, std::span<const FixedSlope> slopes, std::span<Sums> histogram, int threads) const;

 private:
  /// A split reads one feature of many rows, and a histogram all features of each.
  template <class Bin>
  struct Bins {
    std::vector<Bin> by_feature;
    std::vector<Bin> by_row;
  };

  std::size_t rows_;
  std::vector<std::uint32_t> slots_;
  std::variant<Bins<std::uint8_t>, Bins<std::uint16_t>> bins_;
};

/// Which rows have reached each node of one tree.
class Routing {
 public:
  /// Sends the rows down the splits that `tree` has gained. If it is another tree than before, they start at its root.
  void follow(const Tree& tree, const BinnedRows& rows);
  RowList rows_at(std::size_t node) const {
    return RowList(order_).subspan(places_.at(node).first, places_.at(node).second);
  }
  /// Adds the leaves' values to their rows' margins.
  void add_leaves(std::span<float> margins) const;
  void clear() { tree_.clear(); }

 private:
  Tree tree_;
  std::vector<std::uint32_t> order_;
  std::vector<std::uint32_t> spare_;
  /// Each node's first place in `order_`, and its count.
  std::vector<std::pair<std::size_t, std::size_t>> places_;
};

}  // namespace muster::boosting
