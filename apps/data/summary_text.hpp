#pragma once

#include <muster/table_summary.hpp>

#include "terminal/table.hpp"

namespace muster::cli {

/// As in "number" or "date".
std::string kind_of(const ColumnSummary& column);
/// As in "23 (7.6%)".
std::string missing_of(const ColumnSummary& column, const TableSummary& table);
/// Its few codes with their counts, or else its range.
std::string values_of(const ColumnSummary& column);
/// As in "export.csv: 303 rows read, 12 left out by where, 0 duplicates".
std::string rows_of(const TableSummary& table);
/// A row for each column, after an indent.
std::vector<Row> columns_of(const TableSummary& table);

}  // namespace muster::cli
