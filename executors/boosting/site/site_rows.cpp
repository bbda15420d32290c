#include "site_rows.hpp"

#include <cmath>
#include <numeric>

#include <fmt/format.h>

namespace muster::boosting {
namespace {

constexpr std::size_t max_cells = std::size_t{1} << 32U;

DataSpec for_objective(DataSpec data, const Objective& objective) {
  data.problem = objective.classifies() ? "classification" : "regression";
  return data;
}

}  // namespace

template <class Visit>
void SiteRows::each_batch(Visit visit) const {
  Rows rows;
  for (std::size_t first = 0; first < split_.size(); first += rows.size()) {
    rows.resize(std::min<std::size_t>(256, split_.size() - first));
    std::iota(rows.begin(), rows.end(), first);
    visit(split_.read(rows), first);
  }
}

SiteRows::SiteRows(Context& context, const std::string& dataset, const std::string& split, const Objective& objective)
    : data_(for_objective(context.job().data, objective)),
      name_(split),
      split_(open_split(context, dataset, split, data_)) {
  if (split_.columns().empty())
    throw Error(fmt::format("boosting takes a table with input columns, and the dataset \"{}\" has none", dataset));
  std::vector<double> values;
  each_batch([&](const Batch& batch, std::size_t) {
    values.resize(batch.labels.size());
    batch.labels.read(0, values);
    labels_.values.insert(labels_.values.end(), values.begin(), values.end());
    labels_.weights.insert(labels_.weights.end(), batch.weights.begin(), batch.weights.end());
  });
  objective.check(labels_, split_);
}

Features SiteRows::features(const Names& columns) const {
  const std::size_t count = features_of(columns, data_).size();
  if (count * split_.size() >= max_cells)
    throw Error(fmt::format("{} rows of {} features pass the limit of {} cells in a split", split_.size(), count,
                            max_cells - 1));
  std::map<std::string, std::size_t> places;
  for (const std::string& column : split_.columns()) places.emplace(column, places.size());
  /// Where a feature is in a row, and for a category its number.
  struct Source {
    std::optional<std::size_t> place;
    std::optional<float> category;
  };
  std::vector<Source> sources;
  for (const std::string& column : columns) {
    if (!places.contains(column) && !are_numbered(columns))
      throw DataError(name_, fmt::format("the {} split has no column \"{}\"", name_, column));
    const auto place = places.contains(column) ? std::optional(places.at(column)) : std::nullopt;
    if (!data_.categorical.contains(column)) sources.push_back({place});
    for (std::size_t i = 0; data_.categorical.contains(column) && i < data_.categorical.at(column).size(); ++i)
      sources.push_back({place, static_cast<float>(i)});
  }
  Features features(count, std::vector<float>(split_.size(), NAN));
  each_batch([&](const Batch& batch, std::size_t first) {
    const auto cells = batch.inputs.values<float>();
    for (std::size_t feature = 0; feature < count; ++feature) {
      const auto [place, category] = sources[feature];
      for (std::size_t at = place.value_or(cells.size()), row = first; at < cells.size(); at += places.size())
        features[feature][row++] = category ? static_cast<float>(cells[at] == *category) : cells[at];
    }
  });
  return features;
}

}  // namespace muster::boosting
