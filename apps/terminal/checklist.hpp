#pragma once

#include <functional>

#include <muster/text.hpp>

#include "core/base/log.hpp"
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
    if (!json_) fmt::print("{}  {}: {}\n", passed ? "ok    " : "FAILED", printable(what), printable(message));
    return passed;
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
