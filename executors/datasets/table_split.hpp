#pragma once

#include "labelled_rows.hpp"

namespace muster::datasets {

/// One split of a table. A model's inputs are held in f32, and the columns of an analysis in f64.
class TableSplit final : public LabelledRows {
 public:
  struct Setup {
    TableSpec spec;
    Roles roles;
    /// Whether a holdout will ask for the rows' lots.
    bool holds_out = false;
    /// See Table::keep_rows.
    bool writes_as_mapped = false;
  };

  TableSplit(Setup setup, DataSpec data);

  std::size_t size() const override { return places_.size(); }
  std::vector<std::string> columns() const override { return columns_; }
  Batch read(RowSpan rows) const override;
  TableColumn column(const std::string& name) const override;
  Files write(RowSpan rows, const fs::path& stem) const override {
    return {{"", scan_.value().table().write(rows, stem)}};
  }
  std::optional<std::uint64_t> identity(std::int64_t row) const override;
  std::string where(std::int64_t row) const override { return places_.where(row); }

 private:
  /// Returns the roles that are to be read.
  Roles find_roles(const Table& table);
  void choose_inputs(const Table& table);
  std::uint64_t hash_of_inputs(std::int64_t row) const override;
  std::uint64_t hash_of_content(std::int64_t row) const override { return scattered(contents_.at(row)); }

  const Setup setup_;
  const DataSpec data_;
  /// Only a split that is to be written keeps its table.
  std::optional<TableScan> scan_;
  /// Why no model can read the rows, though `column` can.
  std::optional<DataError> unreadable_;
  Names columns_;
  /// By column, one or the other.
  std::deque<std::deque<float>> values_;
  std::deque<TypedColumn> typed_;
  /// A hash of each column's name, and for a holdout by content of each row.
  std::vector<std::uint64_t> keys_;
  std::deque<std::uint64_t> contents_;
};

}  // namespace muster::datasets
