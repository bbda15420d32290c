#pragma once

#include <functional>
#include <ranges>

#include <muster/text.hpp>

#include "core/base/log.hpp"
#include "data/summary_text.hpp"
#include "terminal/json_output.hpp"
#include "terminal/table.hpp"

namespace muster::cli {

/// Prints a line for each check, and goes on after one fails. With `json`, it prints one document at the end instead.
class Checklist {
 public:
  explicit Checklist(bool json) : json_(json) {}

  bool check(const std::string& what, const std::function<std::string()>& test) {
    bool passed = true;
    std::string message;
    try {
      message = test();
    } catch (...) {
      passed = false;
      message = current_error_in_detail();
      failed_.push_back(what);
    }
    document["checks"].push_back({{"check", what}, {"ok", passed}, {"message", message}});
    std::string start = fmt::format("{}  {}: ", passed ? "ok    " : "FAILED", printable(what));
    for (const auto& line : std::views::split(message, '\n'))
      if (!json_)
        fmt::print("{}{}\n", std::exchange(start, std::string(9, ' ')), printable({line.begin(), line.end()}));
    return passed;
  }

  /// Shows what was found in a table that the last check has read.
  void show(const TableSummary& table) {
    if (!json_) {
      fmt::print("         {}\n", printable(rows_of(table)));
      print_table(columns_of(table));
      for (const std::string& doubt : table.doubts) fmt::print("note     {}\n", printable(doubt));
      return;
    }
    Json found{{"source", table.source},       {"rows_read", table.rows_read},   {"left_out", table.left_out},
               {"undecided", table.undecided}, {"duplicates", table.duplicates}, {"notes", table.doubts}};
    for (const ColumnSummary& column : table.columns) {
      Json& own = found["columns"][column.name] = {{"kind", kind_of(column)},
                                                   {"private", column.is_private},
                                                   {"missing", column.missing},
                                                   {"codes", column.codes}};
      if (column.kind == ColumnSummary::Kind::number)
        own.update({{"min", column.least}, {"mean", column.mean}, {"max", column.most}});
    }
    document["checks"].back()["sources"].push_back(std::move(found));
  }

  /// Shows a table that belongs to the last check. Its first column is an indent.
  void show(const std::vector<Row>& table) {
    if (!json_) return print_table(table);
    for (const Row& row : table) document["checks"].back()["table"].push_back(Row(row.begin() + 1, row.end()));
  }

  /// Throws Error if any check has failed.
  void finish() {
    const std::string failure = failed_.empty() ? "" : "these checks failed: " + list_names(failed_);
    document["ok"] = failure.empty();
    if (json_) print_json_and_fail(document, failure);
    if (!failure.empty()) throw Error(failure);
  }

  Json document;

 private:
  bool json_;
  std::vector<std::string> failed_;
};

}  // namespace muster::cli
