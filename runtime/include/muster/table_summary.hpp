#pragma once

// What `muster site check` and `muster data columns` show of a table. None of it leaves the site.

#include <cstddef>
#include <map>
#include <string>
#include <vector>

namespace muster {

struct ColumnSummary {
  enum class Kind { empty, number, date, text };

  std::string name;
  Kind kind = Kind::empty;
  bool is_private = false;
  std::size_t missing = 0;
  /// Of numbers and dates.
  double least = 0;
  double mean = 0;
  double most = 0;
  /// How often each value occurs, if there are only a few.
  std::map<std::string, std::size_t> codes;
  /// In a column that has mostly numbers, the other cells, if there are only a few kinds of them.
  std::map<std::string, std::size_t> strays;
  /// Whether nearly every row has a whole number or a text of its own.
  bool is_distinct = false;
  /// The formats, as in "%d.%m.%Y", that read all of its cells as dates.
  std::vector<std::string> date_formats;
  /// Whether it has cells such as 1,5 that would be numbers with the other decimal mark.
  bool has_other_decimals = false;
};

struct TableSummary {
  /// The file or the query.
  std::string source;
  std::size_t rows_read = 0;
  /// By the dataset's `where`: in all, and because it met a missing value.
  std::size_t left_out = 0;
  std::size_t undecided = 0;
  /// The rows that equal an earlier one in all of these columns.
  std::size_t duplicates = 0;
  std::vector<ColumnSummary> columns;
  /// What looks wrong and may be right, each with its place.
  std::vector<std::string> doubts;
};

}  // namespace muster
