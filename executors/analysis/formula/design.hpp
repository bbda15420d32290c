#pragma once

#include <Eigen/Core>

#include "formula/frame.hpp"

namespace muster::analysis {

/// The columns of a formula's model matrix, without the intercept's. As in R, a category that no row has gets no
/// column, and of the rest the first is the reference.
class Design {
 public:
  static constexpr std::size_t max_columns = 500;
  /// For each variable, the places of those of its levels that occur.
  using Levels = std::vector<std::vector<std::size_t>>;

  static Levels all_levels(const Formula& formula);
  /// Throws InputError for more than max_columns.
  Design(const Formula& formula, const Levels& levels);

  Eigen::Index size() const { return std::ssize(columns_); }
  /// As in "age:sex=M".
  Names names() const;
  /// The name of the term that a column belongs to, as in "age:sex".
  const std::string& term_of(Eigen::Index column) const { return columns_[column].term; }
  /// In a model with no intercept, the columns that add up to 1 in each row, if any do.
  const std::vector<Eigen::Index>& constant_columns() const { return constant_; }
  /// Fills `out` with one column's values, from row `first` on.
  void fill(const Frame& frame, Eigen::Index column, std::size_t first, Eigen::Ref<Eigen::VectorXd> out) const;

 private:
  struct Column {
    std::string name;
    std::string term;
    /// Its value is the product of these variables, of which a categorical one counts as 1 where it has the level.
    std::vector<std::pair<std::size_t, std::optional<std::size_t>>> parts;
  };

  std::vector<Column> columns_;
  std::vector<Eigen::Index> constant_;
};

}  // namespace muster::analysis
