#pragma once

// The seam between the dataset formats and the library that reads tables. That library has Arrow, SQLite and libpq, and
// loads when a table is first read.

#include <functional>
#include <span>

#include "cells/problems.hpp"
#include "cells/table_spec.hpp"

namespace muster::datasets {

/// A file or a query as the site has mapped it. Select its columns, and then scan it once.
class Table {
 public:
  /// Who asks for a column. Only the site gets a private one, or a heading that `columns` leaves out.
  enum class For { job, site };
  struct Counts {
    std::size_t read = 0;
    std::size_t left_out = 0;
    /// Of those, the rows for which `where` was neither true nor false.
    std::size_t undecided = 0;
  };
  virtual ~Table() = default;

  /// As in "train.csv".
  virtual std::string title() const = 0;
  /// For a job, these are without the private columns and those that only number the rows, such as pandas' index.
  virtual Names names(For who) const = 0;
  /// The name that `column` stands for, or else itself.
  virtual std::string name_of(const std::string& column) const = 0;
  virtual bool has(const std::string& column) const = 0;
  /// The column's place in each block. Nothing if it cannot be read, which is then among the problems.
  virtual std::optional<std::size_t> select(const std::string& column, For who) = 0;
  /// Has the scan keep the rows for `write`. With `as_mapped` they are what a job can read, as a plain CSV file, and
  /// otherwise in the file's own form. A cell that is among its column's `listed` words is not taken as missing.
  virtual void keep_rows(bool as_mapped, const std::map<std::string, Names>& listed) = 0;
  /// Visits the rows that `where` lets pass.
  virtual Counts scan(const std::function<void(const Block&)>& visit) = 0;
  /// Returns the file, whose path begins with `stem`. Safe from several threads at once.
  virtual std::filesystem::path write(std::span<const std::int64_t> rows, const std::filesystem::path& stem) const = 0;
};

/// `expected` are columns that the table should have, by which its header is told from a title. `spec` and `problems`
/// must outlast the table. Throws DataError.
std::unique_ptr<Table> open_table(const TableSpec& spec, const Names& expected, Problems& problems);

/// The library exports one of these as `muster_open_table`.
using OpenTable = void (*)(const TableSpec& spec, const Names& expected, Problems& problems,
                           std::unique_ptr<Table>& table);

}  // namespace muster::datasets
