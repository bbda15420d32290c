#pragma once

#include "formula/formula.hpp"

namespace muster::analysis {

using Values = std::vector<double>;

/// A formula's variables, for those rows of a table that have all of its columns. A category is its place among the
/// variable's levels.
struct Frame {
  enum class Purpose {
    fit,
    /// It reads no outcome, takes `site` from a column of that name, and has NaN where a fit would throw.
    predict,
  };

  /// `formula` is bound. Throws DataError for text where it needs numbers, and for a value that is not finite.
  Frame(const Formula& formula, const Split& table, const std::string& site, Purpose purpose = Purpose::fit);
  std::size_t size() const { return rows.size(); }

  /// Their places in the table.
  std::vector<std::int64_t> rows;
  Values outcome;
  Values time;
  /// The sum of the formula's offsets. Empty if it has none.
  Values offset;
  std::vector<Values> variables;
  /// Rows with equal strata have an equal number here, from 0. Empty if the formula has none.
  std::vector<std::size_t> strata;
};

/// Throws DataError for a column that holds text.
Values numbers_of(TableColumn column, const std::string& name);
/// Throws DataError, with this advice, unless all values are 0 or 1.
void require_zero_or_one(const Values& values, const std::string& name, const std::string& advice);

}  // namespace muster::analysis
