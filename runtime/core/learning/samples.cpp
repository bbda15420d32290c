#include <cmath>
#include <deque>
#include <future>
#include <numeric>

#include <fmt/format.h>

#include <muster/samples.hpp>
#include <muster/text.hpp>

#include "core/base/log.hpp"
#include "core/learning/image_transforms.hpp"

namespace muster {
namespace {

/// A library's or a plugin's message can hold anything, so it becomes a detail that stays at the site.
template <class Read>
decltype(auto) discreetly(Read read) {
  try {
    return read();
  } catch (const DataError&) {
    throw;
  } catch (const FatalError&) {
    throw;
  } catch (...) {
    throw DataError(current_error(), "a file of the dataset cannot be read");
  }
}

/// One after another along the first dimension.
Tensor joined(const std::vector<Tensor>& parts) {
  Shape shape = parts.front().shape();
  shape[0] *= std::ssize(parts);
  Tensor all = Tensor::allocate(parts.front().name(), parts.front().dtype(), shape);
  auto next = all.mutable_bytes().begin();
  for (const Tensor& part : parts) next = std::ranges::copy(part.bytes().view(), next).out;
  return all;
}

double statistic(const Metadata& statistics, const std::string& key) {
  if (!statistics.contains(key))
    throw Error(fmt::format(
        "the model comes with no pooled {}; a controller must gather it before round 1, or data.statistics give it",
        key));
  return get<double>(statistics, key);
}

}  // namespace

TableColumn Split::column(const std::string& name) const {
  const std::vector<std::string> names = columns();
  const auto place = static_cast<std::size_t>(std::ranges::find(names, name) - names.begin());
  if (place == names.size()) throw DataError("the dataset", fmt::format("a table has no column \"{}\"", name));
  TableColumn column;
  for (std::int64_t row = 0; std::cmp_less(row, size()); ++row) {
    const float value = read({&row, 1}).inputs.values<float>()[place];
    column.values.push_back(is_absent(value) ? 0 : value);
  }
  return column;
}

const Split& open_split(Context& context, const std::string& dataset, const std::string& split, const DataSpec& data) {
  Dataset& found = context.dataset(dataset);
  if (const auto splits = found.splits(); std::ranges::count(splits, split) == 0)
    throw InputError(fmt::format("the dataset \"{}\" has no split \"{}\"; it has {}", dataset, split,
                                 splits.empty() ? "none" : list_names(splits)));
  return discreetly([&]() -> const Split& { return found.open(split, data); });
}

Samples::Samples(Context& context, const std::string& dataset, const std::string& split, const Metadata& statistics)
    : data_(context.job().data),
      split_(open_split(context, dataset, split, data_)),
      channels_(data_.channels > 0 ? data_.channels : context.model().channels()),
      threads_(context.resources().threads),
      absent_is_zero_(statistics.contains(absent_key)) {
  if (split_.columns() != data_.columns)
    throw InputError(
        data_.columns.empty()
            ? fmt::format("the dataset \"{}\" is a table, so the job must list its inputs under data.columns", dataset)
            : fmt::format("the job lists data.columns, but the dataset \"{}\" is not a table", dataset));
  for (const std::string& name : data_.columns) {
    if (const auto listed = data_.categorical.find(name); listed != data_.categorical.end())
      columns_.push_back({.categories = listed->second.size()});
    else
      columns_.push_back({0, statistic(statistics, mean_key(name)), statistic(statistics, deviation_key(name))});
  }
}

Tensor Samples::encode(const Tensor& cells) const {
  std::int64_t width = 0;
  for (const Column& column : columns_)
    width += std::max<std::int64_t>(static_cast<std::int64_t>(column.categories), 1);
  Tensor inputs = Tensor::zeros("inputs", DType::f32, {cells.shape()[0], width});
  float* next = inputs.mutable_values<float>().data();
  for (std::size_t at = 0; const float cell : cells.values<float>()) {
    const auto& [categories, mean, deviation] = columns_[at++ % columns_.size()];
    if (categories == 0) {
      const double value = absent_is_zero_ && is_absent(cell) ? 0 : (std::isnan(cell) ? mean : cell);
      *next++ = static_cast<float>(data_.standardize ? (value - mean) / deviation : value);
    } else if (!std::isnan(cell)) {
      next[static_cast<std::size_t>(cell)] = 1;
    }
    next += categories;
  }
  return inputs;
}

Batch Samples::read_images(std::span<const std::int64_t> rows) const {
  Batch batch = discreetly([&] { return split_.read(rows); });
  const bool wants_images = channels_ > 0 || !data_.resize.empty() || !data_.mean.empty();
  if (Shape shape = batch.inputs.shape(); wants_images && shape.size() == 3) {
    shape.insert(shape.begin() + 1, 1);
    batch.inputs = {"inputs", DType::f32, shape, batch.inputs.bytes()};
  }
  if (batch.inputs.shape().size() != 4) {
    if (!data_.resize.empty() || !data_.mean.empty())
      throw Error("data.resize and data.normalize are for images, and the dataset has none");
    return batch;
  }
  if (!data_.resize.empty()) {
    batch.inputs = resized(batch.inputs, data_.resize[0], data_.resize[1]);
    if (batch.labels.shape().size() == 3) batch.labels = resized(batch.labels, data_.resize[0], data_.resize[1]);
  }
  if (channels_ > 0) batch.inputs = with_channels(batch.inputs, channels_);
  if (!data_.mean.empty()) normalize(batch.inputs, data_.mean, data_.deviation);
  return batch;
}

Batch Samples::read(std::span<const std::int64_t> rows) const {
  if (!columns_.empty()) {
    Batch batch = discreetly([&] { return split_.read(rows); });
    batch.inputs = encode(batch.inputs);
    return batch;
  }
  if (!split_.decodes() || rows.size() < 2) return read_images(rows);
  std::vector<Tensor> inputs;
  std::vector<Tensor> labels;
  std::vector<float> weights;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const Batch one = read_images(rows.subspan(i, 1));
    const Shape& first = inputs.empty() ? one.inputs.shape() : inputs.front().shape();
    if (one.inputs.shape() != first)
      throw DataError(fmt::format("{} and {}", split_.id(rows[0]), split_.id(rows[i])),
                      one.inputs.shape()[1] != first[1]
                          ? "some images are grey and some are colour; set data.channels in the job to 1 or 3"
                          : "the images differ in size; set data.resize in the job");
    inputs.push_back(one.inputs);
    labels.push_back(one.labels);
    weights.insert(weights.end(), one.weights.begin(), one.weights.end());
  }
  return {joined(inputs), joined(labels), std::move(weights)};
}

void Samples::stream(const std::function<Rows()>& next, const Visit& visit, const Augmentation& augmentation) const {
  const auto load = [this](Rows rows, const Augmentation& changes) {
    Batch batch = read(rows);
    if (changes.any()) augment(batch, changes);
    return std::pair(std::move(batch), std::move(rows));
  };
  const bool ahead = split_.decodes();
  std::deque<std::future<std::pair<Batch, Rows>>> coming;
  Augmentation changes = augmentation;
  for (bool more = true; more || !coming.empty();) {
    while (more && std::ssize(coming) <= (ahead ? threads_ : 0)) {
      Rows rows = next();
      more = !rows.empty();
      ++changes.seed;
      if (more)
        coming.push_back(
            std::async(ahead ? std::launch::async : std::launch::deferred, load, std::move(rows), changes));
    }
    if (coming.empty()) return;
    const auto [batch, rows] = coming.front().get();
    coming.pop_front();
    if (!visit(batch, rows)) return;
  }
}

void Samples::stream(std::size_t batch_size, const Visit& visit) const {
  std::size_t first = 0;
  const auto next = [&] {
    Rows rows(std::min(batch_size, size() - first));
    std::iota(rows.begin(), rows.end(), std::exchange(first, first + rows.size()));
    return rows;
  };
  stream(next, visit);
}

}  // namespace muster
