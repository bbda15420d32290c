#pragma once

#include <optional>

#include <muster/options.hpp>

#include "cells.hpp"
#include "labels.hpp"

namespace muster::datasets {

/// How a dataset's tables are written.
struct Dialect {
  bool parquet = false;
  /// 0 to take it from the header.
  char delimiter = 0;
  char decimal = '.';
  std::vector<std::string> na;
  int skip_rows = 0;

  static Dialect read(Options& options, bool parquet);
};

/// A CSV or Parquet file, whose columns are read by name. Every fault is a DataError with its file and line.
class Table {
 public:
  /// `expected` is a column that the header must have, by which it is told from a title.
  Table(const std::filesystem::path& file, Dialect dialect, const std::string& expected);

  std::int64_t size() const { return cells_->size(); }
  const std::vector<std::string>& names() const { return names_; }
  /// The heading that `column` stands for: itself, or else the one that differs from it only in case.
  std::string heading_of(const std::string& column) const;
  const Cells& cells() const { return *cells_; }

  /// NaN where a cell is missing.
  std::vector<float> numbers(const std::string& column) const;
  /// The same, with each cell's place among the `categories`.
  std::vector<float> categories(const std::string& column, const std::vector<std::string>& categories) const;
  /// These three allow no missing cell.
  std::vector<float> required_numbers(const std::string& column) const;
  std::vector<std::string> texts(const std::string& column, const std::vector<std::string>& not_missing = {}) const;
  Classes classes(const std::string& column, const DataSpec& data) const;

 private:
  std::vector<Cell> cells_of(const std::string& column) const;
  /// Nothing if it is missing.
  std::optional<std::string> text_of(const Cell& cell, const Vocabulary& not_missing) const;
  bool is_na(std::string_view text) const { return text.empty() || std::ranges::count(dialect_.na, text) > 0; }
  [[noreturn]] void reject_number(const std::string& column, std::int64_t row, std::string_view text) const;

  std::string header_;
  Dialect dialect_;
  std::unique_ptr<Cells> cells_;
  std::vector<std::string> names_;
};

}  // namespace muster::datasets
