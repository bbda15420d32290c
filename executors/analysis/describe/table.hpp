#pragma once

#include "describe/value_grid.hpp"
#include "formula/syntax.hpp"
#include "small_counts.hpp"

namespace muster::analysis {

/// What a table describes.
struct Layout {
  Names columns;
  /// By column. Empty for a number.
  std::vector<Names> levels;
  /// The column that makes the groups, if any, and their names. Without one, there is one group.
  std::string by;
  Names groups;
};

/// What is known of one column in one group of rows.
struct Figures {
  /// Pools the rows of both. A count that either withholds is withheld.
  void add(const Figures& other);
  double deviation() const { return weight > 1 ? std::sqrt(squares / (weight - 1)) : NAN; }

  /// One for each category, or for a number one of its values. The last is of the missing cells.
  Counts counts;
  /// How many values the mean comes from. It is 0 if there is no mean, and a guess if the count is withheld.
  double weight = 0;
  double mean = 0;
  /// The sum of the squared distances from the mean.
  double squares = 0;
  /// On the column's ValueGrid.
  Bins bins;
  bool has_guess = false;
  /// The mean and the bins lack some rows, which are too few to show. Such figures stay out of the result.
  bool is_partial = false;
};

struct Group {
  void add(const Group& other);

  std::int64_t rows = 0;
  std::vector<Figures> columns;
};

/// Rows by group. After its groups comes one more, which holds together those that are too small to show.
///
/// Only its cells are ever published, and every total is computed from those. So the one total that can give a withheld
/// count away is that of its own group, or for a group's size that of the table.
struct GroupTable {
  explicit GroupTable(const Layout& layout);

  /// Withholds all that would show fewer than `floor` rows. With `merges_bins`, that includes the histograms' own
  /// counts.
  void withhold(std::int64_t floor, bool merges_bins);
  Group total() const;

  /// The counts of all groups in one list, and back.
  Counts counts() const;
  void set_counts(const Counts& counts);
  /// Of the numeric columns, by group and then by column.
  std::vector<Figures*> numbers();

  /// The tensors of a table that has been through `withhold`, and back.
  void write(Payload& result);
  void read(const Result& result);

  std::vector<Group> groups;
  std::vector<bool> is_numeric;
};

}  // namespace muster::analysis
