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

/// A split whose labels, ids, weights and groups are in memory.
class LabelledRows : public StoredSplit {
 public:
  std::vector<std::int64_t> classes() const override { return classes_.of_row; }
  std::vector<std::string> class_names() const final { return classes_.names; }
  std::string id(std::int64_t row) const final { return ids_.empty() ? Split::id(row) : ids_.at(row); }
  std::string group(std::int64_t row) const final { return groups_.empty() ? id(row) : groups_.at(row); }

 protected:
  void take_labels(const Table& table, const Roles& roles, const DataSpec& data);
  /// `inputs`, with the labels and weights of `rows`.
  Batch labelled(Tensor inputs, RowSpan rows) const;

  Classes classes_;
  std::vector<float> targets_;
  std::vector<float> weights_;
  std::vector<std::string> ids_;
  std::vector<std::string> groups_;
};

}  // namespace muster::datasets
