#include "labelled_rows.hpp"

#include <cmath>
#include <unordered_set>

#include <fmt/format.h>

namespace muster::datasets {

void Roles::refuse_identifier(const Table& table, const std::string& column, std::string_view use) const {
  for (const auto& [key, named] : {std::pair("id", &id), {"holdout.group", &holdout_group}})
    if (!named->empty() && !column.empty() && table.heading_of(*named) == table.heading_of(column))
      throw DataError("site.yml",
                      fmt::format("the column \"{}\" is the dataset's {}, so it cannot be {}", column, key, use));
}

bool looks_like_record_numbers(std::span<const double> values) {
  const auto count =
      static_cast<std::size_t>(std::ranges::count_if(values, [](double value) { return !std::isnan(value); }));
  std::unordered_set<double> seen;
  std::size_t repeats = 0;
  for (const double value : values) {
    if (std::isnan(value)) continue;
    if (!seen.insert(value).second) ++repeats;
    if (value != std::trunc(value) || 50 * repeats > count) return false;
  }
  return count >= 50;
}

DataError record_numbers_error(const std::filesystem::path& file, const std::string& column) {
  return {file,
          fmt::format(
              "the column \"{}\" looks like record numbers, which a model would give away. If it is, declare it as the "
              "dataset's \"id\" in site.yml, or leave it out of data.columns in the job. If not, list it there",
              column)};
}

std::uint64_t LabelledRows::lot(std::int64_t row) const {
  if (groups_.empty() && ids_.empty()) return hash_of_content(row);
  const std::string& name = (groups_.empty() ? ids_ : groups_).at(row);
  // A spreadsheet may write 7 as 7.0 or 007.
  const auto number = name.find_first_not_of("0123456789.") == std::string::npos ? parse_number(name) : std::nullopt;
  return hash_of(number && *number < 1e15 ? fmt::format("{}", *number) : name);
}

std::uint64_t LabelledRows::fingerprint(std::int64_t row) const {
  std::uint64_t hash = hash_of_inputs(row);
  if (!targets_.empty()) hash += hash_of(1, targets_.at(row));
  if (!classes_.of_row.empty()) hash += hash_of(2, static_cast<float>(classes_.of_row.at(row)));
  return hash + (weights_.empty() ? 0 : hash_of(3, weights_.at(row)));
}

void LabelledRows::take_labels(const Table& table, const Roles& roles, const DataSpec& data) {
  if (table.size() > 0 && table.cells().place_of(table.size() - 1) >= table.size())
    for (std::int64_t row = 0; row < table.size(); ++row) places_.push_back(table.cells().place_of(row));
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
