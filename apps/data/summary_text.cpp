#include "data/summary_text.hpp"

#include <array>
#include <cmath>

#include <fmt/chrono.h>
#include <fmt/ranges.h>

#include <muster/text.hpp>

namespace muster::cli {

std::string kind_of(const ColumnSummary& column) {
  constexpr std::array names{"empty", "number", "date", "text"};
  return column.date_formats.empty() ? names.at(static_cast<std::size_t>(column.kind)) : "date as text";
}

std::string missing_of(const ColumnSummary& column, const TableSummary& table) {
  if (column.missing == 0) return "0";
  return fmt::format("{} ({:.1f}%)", column.missing,
                     100 * static_cast<double>(column.missing) / static_cast<double>(table.rows_read - table.left_out));
}

std::string values_of(const ColumnSummary& column) {
  std::vector<std::string> codes;
  codes.reserve(column.codes.size());
  for (const auto& [code, count] : column.codes) codes.push_back(fmt::format("{:.40} ({})", code, count));
  if (!codes.empty()) return fmt::to_string(fmt::join(codes, ", "));
  const auto day = [](double days) {
    return fmt::format("{:%F}", fmt::gmtime(static_cast<std::time_t>(std::floor(days) * 86'400)));
  };
  if (column.kind == ColumnSummary::Kind::date) return day(column.least) + " to " + day(column.most);
  if (column.kind == ColumnSummary::Kind::number)
    return fmt::format("{:.10g} to {:.10g}, mean {:.5g}", column.least, column.most, column.mean);
  if (column.kind == ColumnSummary::Kind::empty) return {};
  return column.is_distinct ? "nearly all different" : "many different";
}

std::string rows_of(const TableSummary& table) {
  std::string text = fmt::format("{}: {} rows read", table.source, table.rows_read);
  if (table.left_out > 0) text += fmt::format(", {} left out by where", table.left_out);
  if (table.undecided > 0) text += fmt::format(" ({} of them for a missing value in it)", table.undecided);
  return text + ", " + plural(table.duplicates, "duplicate row");
}

std::vector<Row> columns_of(const TableSummary& table) {
  std::vector<Row> rows{{"       ", "COLUMN", "KIND", "MISSING", "VALUES"}};
  for (const ColumnSummary& column : table.columns)
    rows.push_back({"", column.name, kind_of(column) + (column.is_private ? ", private" : ""),
                    missing_of(column, table), values_of(column)});
  return rows;
}

}  // namespace muster::cli
