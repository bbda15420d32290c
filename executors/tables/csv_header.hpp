#pragma once

#include "source.hpp"

namespace muster::datasets {

struct CsvStart {
  /// Where the header begins in the text, or with no header the first row, and its line.
  std::size_t offset = 0;
  std::int64_t line = 0;
  char delimiter = ',';
};

/// Finds the header and the delimiter in the first megabytes of a file. Throws DataError if those are no text, or if
/// the header lies below a title.
CsvStart find_header(std::string_view text, const TableSpec& spec, const Names& expected);

}  // namespace muster::datasets
