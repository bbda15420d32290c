#pragma once

#include <optional>
#include <set>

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
  /// The same in double precision. Nothing if a cell is no number.
  std::optional<std::vector<double>> exact_numbers(const std::string& column) const;
  /// For each row, a hash of its cells in all columns but these. It goes by headings and values, and so not by the
  /// columns' order or by how a number is written. A column with no heading numbers the rows, and is left out.
  std::vector<std::uint64_t> row_hashes(const std::set<std::string>& without) const;
  /// The same as numbers(), with each cell's place among the `categories`.
  std::vector<float> categories(const std::string& column, const std::vector<std::string>& categories) const;
  /// These three allow no missing cell.
  std::vector<float> required_numbers(const std::string& column) const;
  std::vector<std::string> texts(const std::string& column, const std::vector<std::string>& not_missing = {}) const;
  Classes classes(const std::string& column, const DataSpec& data) const;

 private:
  std::vector<Cell> cells_of(const std::string& column) const;
  /// Nothing if it is missing.
  std::optional<std::string> text_of(const Cell& cell, const Vocabulary& not_missing) const;
  /// NaN if it is missing, and nothing if it is no number.
  std::optional<double> number_of(const Cell& cell) const;
  bool is_na(std::string_view text) const { return text.empty() || std::ranges::count(dialect_.na, text) > 0; }
  /// A mark such as -999 matches by value, so also as -999.0 or as a Parquet file's number.
  bool is_na(double number) const;
  [[noreturn]] void reject_number(const std::string& column, std::int64_t row, std::string_view text) const;

  std::string header_;
  Dialect dialect_;
  std::unique_ptr<Cells> cells_;
  std::vector<std::string> names_;
  std::vector<double> na_numbers_;
};

}  // namespace muster::datasets
