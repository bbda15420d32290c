#include "labelled_rows.hpp"

#include <fmt/format.h>

namespace muster::datasets {

void Roles::refuse_identifier(const Table& table, const std::string& column, std::string_view use) const {
  for (const auto& [key, named] : {std::pair("id", &id), {"holdout.group", &holdout_group}})
    if (!named->empty() && !column.empty() && table.heading_of(*named) == table.heading_of(column))
      throw DataError("site.yml",
                      fmt::format("the column \"{}\" is the dataset's {}, so it cannot be {}", column, key, use));
}

void LabelledRows::take_labels(const Table& table, const Roles& roles, const DataSpec& data) {
  if (!roles.id.empty()) ids_ = table.texts(roles.id);
  if (!roles.group.empty()) groups_ = table.texts(roles.group);
  if (data.use == DataSpec::Use::prediction) return;
  roles.refuse_identifier(table, roles.label, "its label");
  roles.refuse_identifier(table, roles.weight, "its weight");
  if (data.regression())
    targets_ = table.required_numbers(roles.label);
  else
    classes_ = table.classes(roles.label, data);
  if (!roles.weight.empty()) weights_ = table.required_numbers(roles.weight);
  if (const auto found = std::ranges::find_if(weights_, [](float weight) { return weight < 0; });
      found != weights_.end())
    throw DataError(table.cells().where(found - weights_.begin()),
                    fmt::format("the column \"{}\" holds a negative weight", roles.weight));
}

Batch LabelledRows::labelled(Tensor inputs, RowSpan rows) const {
  const auto count = std::ssize(rows);
  Batch batch{std::move(inputs), targets_.empty() ? Tensor::zeros("labels", DType::i64, {count})
                                                  : Tensor::zeros("labels", DType::f32, {count, 1})};
  for (std::int64_t i = 0; i < count; ++i) {
    if (!targets_.empty()) batch.labels.mutable_values<float>()[i] = targets_.at(rows[i]);
    if (!classes_.of_row.empty()) batch.labels.mutable_values<std::int64_t>()[i] = classes_.of_row.at(rows[i]);
    if (!weights_.empty()) batch.weights.push_back(weights_.at(rows[i]));
  }
  return batch;
}

}  // namespace muster::datasets
