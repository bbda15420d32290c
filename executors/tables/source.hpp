#pragma once

#include "cells/table.hpp"

namespace muster::datasets {

/// A source gives about this many cells at a time.
inline constexpr std::size_t block_cells = 65'536;

/// How a CSV file is written.
struct CsvLayout {
  /// All that comes before the header.
  std::string preamble;
  char delimiter = ',';
  bool header = true;
  bool quotes = true;
  std::string encoding;
  std::string extension = ".csv";
};

/// The rows of a file or a query, without the blank ones. Its methods throw DataError.
class Source {
 public:
  virtual ~Source() = default;

  /// Nothing at the end. `wanted` has places among the headings, and is the same in each call.
  virtual std::optional<Block> next(const std::vector<std::size_t>& wanted) = 0;

  std::string title;
  /// As in "train.csv:1".
  std::string header_place;
  Names headings;
  /// The headings that are an index of the rows, and no data.
  Names index;
  CsvLayout layout;
};

/// Throws DataError if none of the `expected` headings is in the `header`, and one is in a row `below` it, which then
/// is the real header. The rows have their lines.
void refuse_title(const std::string& place, const Names& expected, const Names& header,
                  const std::vector<std::pair<std::int64_t, Names>>& below);
Names numbered_headings(std::size_t count);

std::unique_ptr<Source> open_csv(const TableSpec& spec, const Names& expected);
std::unique_ptr<Source> open_xlsx(const TableSpec& spec, const Names& expected);
std::unique_ptr<Source> open_parquet(const TableSpec& spec);
std::unique_ptr<Source> open_postgresql(const TableSpec& spec);

using RowWriter = std::function<void(std::span<const std::int64_t> rows, const std::filesystem::path& file)>;
/// Writes rows of a Parquet file with its own types. The writer is safe from several threads at once.
RowWriter parquet_copier(const std::filesystem::path& file);

}  // namespace muster::datasets
