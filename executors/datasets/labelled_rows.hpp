#pragma once

#include "file_dataset.hpp"
#include "labels.hpp"
#include "table_scan.hpp"

namespace muster::datasets {

/// The columns of a table that are not inputs. An empty name is no column.
struct Roles {
  /// One column, or for a multilabel problem one for each finding.
  Names labels;
  std::string id;
  std::string weight;
  std::string group;
  /// The column that the holdout groups by. Unlike `group`, it is set for the splits that need not have it too.
  std::string holdout_group;

  static Names read_labels(Options& options, std::string_view help);
  /// Throws DataError if `column`, which is to be used as `use`, names people: ids and groups are never learned from.
  void refuse_identifier(const Table& table, const std::string& column, std::string_view use) const;
};

/// Watches for a column of whole numbers, at least 50 and 98% of them different.
class RecordNumbers {
 public:
  /// NaN is a missing cell.
  void add(double value);
  bool is_possible() const { return !ruled_out_; }
  bool found();

 private:
  std::size_t count_different();

  std::vector<double> values_;
  bool ruled_out_ = false;
};
/// For such a column, in a job that has not named it as an input.
DataError record_numbers_error(const std::string& file, const std::string& column);

/// A split whose labels, ids, weights and groups are in memory.
class LabelledRows : public StoredSplit {
 public:
  std::vector<std::int64_t> classes() const override { return {classes_.begin(), classes_.end()}; }
  std::vector<std::string> class_names() const final { return class_names_; }
  std::string id(std::int64_t row) const override {
    return ids_.empty() ? Split::id(places_.size() == 0 ? row : places_.place_of(row)) : std::string(ids_.at(row));
  }
  std::string record(std::int64_t row) const final;
  std::string group(std::int64_t row, const std::string& column) const final;
  std::uint64_t lot(std::int64_t row) const final;
  std::uint64_t fingerprint(std::int64_t row) const final;
  const TableSummary* summary() const final { return summary_ ? &*summary_ : nullptr; }

 protected:
  /// A hash of the row's inputs, as the job reads them.
  virtual std::uint64_t hash_of_inputs(std::int64_t row) const = 0;
  /// The same of all inputs that any job could read, for a row with neither a group nor an id.
  virtual std::uint64_t hash_of_content(std::int64_t row) const { return hash_of_inputs(row); }
  /// Adds the columns of `roles` to the scan, and runs it.
  void run_scan(TableScan& scan, const Roles& roles, const DataSpec& data);
  void take_classes(const Classes& classes);
  /// `inputs`, with the labels and weights of `rows`.
  Batch labelled(Tensor inputs, RowSpan rows) const;

  std::deque<std::int32_t> classes_;
  Names class_names_;
  /// By target, or for a multilabel problem by finding.
  std::deque<std::deque<float>> targets_;
  std::deque<float> weights_;
  Texts ids_;
  Texts groups_;
  /// Empty unless the rows are a table's.
  RowPlaces places_;

 private:
  void scan_classes(TableScan& scan, const std::string& column, const DataSpec& data);
  void scan_finding_columns(TableScan& scan, const Roles& roles, const DataSpec& data);
  void scan_finding_lists(TableScan& scan, const std::string& column, const DataSpec& data);

  std::optional<TableSummary> summary_;
};

/// The same for ids that a spreadsheet has written differently, as 7, 7.0 and 007.
std::uint64_t hash_of_id(std::string_view id);

}  // namespace muster::datasets
