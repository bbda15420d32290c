#pragma once

#include "formula/frame.hpp"
#include "sums/sums.hpp"

namespace muster::analysis {

/// The groups of rows that a model gives an estimate of their own, and that must therefore not be small: each
/// category, each cell of categories that interact, and the two sides of an outcome of 0 and 1.
class ModelCells {
 public:
  /// `formula` is bound, and must outlast this. Throws InputError if it has too many cells.
  ModelCells(const Formula& formula);

  std::size_t size() const { return size_; }
  Counts count(const Frame& frame, std::int64_t floor) const;
  /// What has a cell from 1 to `floor` less one, as in `a category of "cp"`. Empty if nothing has.
  std::string small_part(const Counts& counts, std::int64_t floor) const;

  /// The counts of one variable's levels. Empty for a number.
  std::span<const std::int64_t> levels_in(const Counts& counts, std::size_t variable) const;
  /// The rows whose outcome is not 0.
  static std::int64_t events_in(const Counts& counts) { return counts[0]; }

 private:
  struct Table {
    Term variables;
    std::size_t first = 0;
    std::size_t size = 1;
  };

  const Formula& formula_;
  /// Before these, the cells hold two counts for the outcome and two for each variable: of the rows where it is not 0,
  /// and not 1. So a number that stands for no and yes counts as the category that it is.
  std::vector<Table> tables_;
  std::size_t size_;
};

}  // namespace muster::analysis
