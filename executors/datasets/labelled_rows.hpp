#pragma once

#include "file_dataset.hpp"
#include "table.hpp"

namespace muster::datasets {

/// The columns of a table that are not inputs. An empty name is no column.
struct Roles {
  std::string label;
  std::string id;
  std::string weight;
  std::string group;
  /// The column that the holdout groups by. Unlike `group`, it is set for the splits that need not have it too.
  std::string holdout_group;

  /// Throws DataError if `column`, which is to be used as `use`, names people: ids and groups are never learned from.
  void refuse_identifier(const Table& table, const std::string& column, std::string_view use) const;
};

/// Whether a column has whole numbers, at least 50 and 98% of them different. NaN is a missing cell.
bool looks_like_record_numbers(std::span<const double> values);
/// For such a column, in a job that has not named it as an input.
DataError record_numbers_error(const std::filesystem::path& file, const std::string& column);

/// A split whose labels, ids, weights and groups are in memory.
class LabelledRows : public StoredSplit {
 public:
  std::vector<std::int64_t> classes() const override { return classes_.of_row; }
  std::vector<std::string> class_names() const final { return classes_.names; }
  std::string id(std::int64_t row) const final {
    return ids_.empty() ? Split::id(places_.empty() ? row : places_.at(row)) : ids_.at(row);
  }
  std::uint64_t lot(std::int64_t row) const final;
  std::uint64_t fingerprint(std::int64_t row) const final;

 protected:
  /// A hash of the row's inputs, as the job reads them.
  virtual std::uint64_t hash_of_inputs(std::int64_t row) const = 0;
  /// The same of all inputs that any job could read, for a row with neither a group nor an id.
  virtual std::uint64_t hash_of_content(std::int64_t row) const { return hash_of_inputs(row); }
  void take_labels(const Table& table, const Roles& roles, const DataSpec& data);
  /// `inputs`, with the labels and weights of `rows`.
  Batch labelled(Tensor inputs, RowSpan rows) const;

  Classes classes_;
  std::vector<float> targets_;
  std::vector<float> weights_;
  std::vector<std::string> ids_;
  std::vector<std::string> groups_;
  /// Each row's place in its file, from 0, if the file has blank rows.
  std::vector<std::int64_t> places_;
};

}  // namespace muster::datasets
