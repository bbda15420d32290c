#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

// The seam between the dataset formats and Arrow, which lies in a library that loads when a table is first read.

namespace muster::datasets {

/// Null, text or a number. Every cell of a CSV file is text.
using Cell = std::variant<std::monostate, std::string_view, std::int64_t, double>;

/// A file's rows, without the blank ones.
class Cells {
 public:
  virtual ~Cells() = default;

  virtual std::vector<std::string> names() const = 0;
  virtual std::int64_t size() const = 0;
  /// The text lasts as long as this object.
  virtual std::vector<Cell> column(int index) = 0;
  /// The row's place below the header, from 0, with the blank rows counted.
  virtual std::int64_t place_of(std::int64_t row) const { return row; }
  /// As in "train.csv:12".
  virtual std::string where(std::int64_t row) const = 0;
  /// In the file's own format. Safe from several threads at once.
  virtual void write(std::span<const std::int64_t> rows, const std::filesystem::path& file) const = 0;
};

struct CellSource {
  std::filesystem::path file;
  /// 0 for Parquet.
  char delimiter = 0;
  /// All that comes before the header, and the header's line, from 1.
  std::string preamble;
  std::int64_t header_line = 1;
};

/// The library exports one of these as `muster_read_cells`. It throws DataError.
using ReadCells = void (*)(const CellSource& source, std::unique_ptr<Cells>& cells);

}  // namespace muster::datasets
