#pragma once

#include <muster/dataset.hpp>
#include <muster/table_summary.hpp>

#include "cells/table.hpp"

namespace muster::datasets {

/// Where each row of a table is in its file. It stores only the rows that do not follow the one before.
class RowPlaces {
 public:
  void add(const Block& block);
  std::size_t size() const { return size_; }
  /// Below the header, from 0, with the rows counted that are blank or left out.
  std::int64_t place_of(std::int64_t row) const;
  /// As in "train.csv:12".
  std::string where(std::int64_t row) const;

 private:
  struct Run {
    std::int64_t row;
    std::int64_t place;
    std::int64_t line;
  };
  const Run& run_of(std::int64_t row) const;

  std::deque<Run> runs_;
  /// By the first row that has it.
  std::map<std::int64_t, std::string> prefixes_;
  std::int64_t size_ = 0;
};

/// A TableColumn in the making.
struct TypedColumn {
  TableColumn whole() const { return {{values.begin(), values.end()}, levels}; }

  std::deque<double> values;
  Names levels;
};

/// One pass over a table. Say what is to become of each column, and then `run` it. What a column is read into must last
/// until then. A deque grows without a copy, so the peak of memory is the table's own size.
class TableScan {
 public:
  using For = Table::For;
  /// A cell's place, for a message.
  struct At {
    std::string where() const { return block.where(row); }
    const Block& block;
    std::size_t row;
  };

  /// `expected` is as for open_table. With `summarize`, all problems are gathered, and a summary is made.
  TableScan(const TableSpec& spec, const Names& expected, bool summarize);

  Table& table() const { return *table_; }
  const Notation& notation() const { return spec_.notation; }
  Problems& problems() { return problems_; }

  /// Calls `visit(cell, at)` for each cell of the column, if the table has it.
  template <class Visit>
  void each(const std::string& column, For who, Visit visit) {
    if (const auto slot = select(column, who))
      readers_.push_back([visit = std::move(visit), slot = *slot](const Block& block) mutable {
        for (std::size_t row = 0; row < block.size(); ++row) visit(block.columns[slot][row], At{block, row});
      });
  }
  /// A missing cell is NaN, or if it is `required` a problem. Yes and no are 1 and 0.
  void numbers(const std::string& column, std::deque<float>& values, bool required = false);
  /// Each cell's place among the `categories`, or NaN.
  template <class T>
  void categories(const std::string& column, const Names& categories, std::deque<T>& values);
  /// No cell may be missing.
  void texts(const std::string& column, For who, Texts& values);
  /// As Split::column gives it: by the job's `categorical`, or else numbers or texts, as its cells are.
  void typed(const std::string& column, const DataSpec& data, TypedColumn& values);
  /// For each row, a hash of its cells in all columns that a job could read but these. It goes by headings and values,
  /// and so not by the columns' order or by how a number is written.
  void row_hashes(const Names& without, std::deque<std::uint64_t>& hashes);

  void refuse_missing(const std::string& column, const At& at);
  /// Has the summary cover all of the table's columns, and not only those that are read.
  void summarize_all();
  /// Throws DataError.
  void run();

  RowPlaces places;
  std::optional<TableSummary> summary;

 private:
  std::optional<std::size_t> select(const std::string& column, For who);
  /// For a cell that is no number.
  double answer_in(const Cell& cell, const std::string& column, const At& at);

  const TableSpec& spec_;
  const bool summarize_;
  Problems problems_;
  std::unique_ptr<Table> table_;
  /// By name, with each one's place in a block, in the order of the first request.
  std::map<std::pair<std::string, For>, std::optional<std::size_t>> slots_;
  std::vector<std::pair<std::string, std::size_t>> selected_;
  std::vector<std::function<void(const Block&)>> readers_;
  std::vector<std::function<void()>> finishers_;
};

}  // namespace muster::datasets
