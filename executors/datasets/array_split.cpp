#include "array_split.hpp"

#include <cmath>

#include <fmt/format.h>

namespace muster::datasets {
namespace {

std::size_t row_size(const Tensor& array) { return array.shape()[0] == 0 ? 0 : array.size() / array.shape()[0]; }

/// These rows of an array, in its own dtype.
Tensor gather(const Tensor& array, RowSpan rows) {
  Shape shape = array.shape();
  shape[0] = std::ssize(rows);
  Tensor out = Tensor::allocate(array.name(), array.dtype(), shape);
  const std::size_t bytes = row_size(array) * size_of(array.dtype());
  std::vector<std::byte> scratch;
  auto next = out.mutable_bytes().begin();
  for (const std::int64_t row : rows) {
    if (row < 0 || row >= array.shape()[0])
      throw Error(fmt::format("there is no sample {} among {}", row, array.shape()[0]));
    next = std::ranges::copy(array.bytes().read(row * bytes, bytes, scratch), next).out;
  }
  return out;
}

std::vector<double> values_of(const Tensor& tensor) {
  std::vector<double> values(tensor.size());
  tensor.read(0, values);
  return values;
}

std::string place(const Array& array, std::int64_t row) { return fmt::format("{}, at index {}", array.file, row); }

Tensor finite_floats(const Array& array, RowSpan rows) {
  Tensor out = gather(array.values, rows);
  if (out.dtype() != DType::f32) {
    const std::vector<double> values = values_of(out);
    out = Tensor::allocate(out.name(), DType::f32, out.shape());
    out.write(0, values);
  }
  if (out.finite()) return out;
  const auto values = out.values<float>();
  const auto at = std::ranges::find_if(values, [](float value) { return !std::isfinite(value); }) - values.begin();
  throw DataError(place(array, rows[at / row_size(out)]),
                  "an array holds a NaN, an infinity or a value too large for f32");
}

bool has_fractions(const Tensor& labels) {
  return is_floating(labels.dtype()) &&
         std::ranges::any_of(values_of(labels), [](double label) { return label != std::trunc(label); });
}

}  // namespace

ArraySplit::ArraySplit(Array inputs, std::optional<Array> labels, const DataSpec& data, Writer writer,
                       bool channels_last)
    : inputs_(std::move(inputs)),
      labels_(std::move(labels)),
      measurements_(data.regression() || data.multilabel()),
      ignore_(data.ignore),
      numbered_(data),
      names_(data.classes),
      writer_(std::move(writer)),
      channels_last_(channels_last) {
  const Shape& shape = inputs_.values.shape();
  const std::string shown = fmt::format("{} has shape {}", inputs_.file, to_string(shape));
  if (shape.size() < 2) throw DataError(shown, "inputs need several dimensions; are they swapped with the labels?");
  if (std::ranges::count(shape.begin() + 1, shape.end(), 0) > 0) throw DataError(shown, "the samples are empty");
  if (channels_last && shape.size() != 4)
    throw DataError(shown, "\"channels_last\" is for images with four dimensions");
  if (!channels_last && shape.size() == 4 && shape[1] > 4 && (shape[3] == 1 || shape[3] == 3))
    throw DataError(shown, "the images seem to have their channels last; set \"channels_last: true\" for the dataset");
  if (!labels_) {
    if (data.use != DataSpec::Use::prediction) throw DataError(inputs_.file, "the split has no labels");
    return;
  }
  const Shape& given = labels_->values.shape();
  const std::string both = fmt::format("{}, and {} has shape {}", shown, labels_->file, to_string(given));
  if (given.empty() || given[0] != shape[0]) throw DataError(both, "there are not as many labels as samples");
  const bool single = given.size() == 1 || (given.size() == 2 && given[1] == 1);
  const auto size = channels_last ? std::span(shape).subspan(1, 2) : std::span(shape).last(2);
  const bool masks = given.size() == 3 && shape.size() >= 3 && std::ranges::equal(std::span(given).last(2), size);
  if (data.use == DataSpec::Use::survey) measurements_ = single ? has_fractions(labels_->values) : !masks;
  findings_ = data.multilabel();
  if (findings_ && given != Shape{shape[0], std::ssize(data.classes)})
    throw DataError(both, "the labels of a multilabel problem must have a column for each of the job's data.classes");
  if (!measurements_ && !single && !masks)
    throw DataError(both, "labels must be a class for each sample, not one-hot, or a mask of its height and width");
}

Tensor ArraySplit::read_inputs(RowSpan rows) const {
  Shape shape = inputs_.values.shape();
  shape[0] = std::ssize(rows);
  const bool pixels = inputs_.values.dtype() == DType::u8 && shape.size() >= 3;
  if (pixels && shape.size() == 3) shape.insert(shape.begin() + 1, 1);
  Tensor values = pixels ? Tensor::allocate("inputs", DType::f32, shape) : finite_floats(inputs_, rows);
  if (pixels)
    std::ranges::transform(gather(inputs_.values, rows).values<std::uint8_t>(), values.mutable_values<float>().begin(),
                           [](std::uint8_t pixel) { return static_cast<float>(pixel) / 255; });
  if (!channels_last_) return values;
  const std::int64_t area = shape[1] * shape[2];
  Tensor planes = Tensor::allocate("inputs", DType::f32, {shape[0], shape[3], shape[1], shape[2]});
  auto next = planes.mutable_values<float>().begin();
  for (auto image = values.values<float>(); !image.empty(); image = image.subspan(area * shape[3]))
    for (std::int64_t channel = 0; channel < shape[3]; ++channel)
      for (std::int64_t pixel = 0; pixel < area; ++pixel) *next++ = image[(pixel * shape[3]) + channel];
  return planes;
}

Tensor ArraySplit::read_labels(RowSpan rows) const {
  if (!labels_) return Tensor::zeros("labels", DType::i64, {std::ssize(rows)});
  const auto width = static_cast<std::int64_t>(row_size(labels_->values));
  if (findings_) {
    std::vector<double> values = values_of(gather(labels_->values, rows));
    for (std::size_t at = 0; at < values.size(); ++at) {
      if (std::isnan(values[at]) || values[at] == ignore_)
        values[at] = ignored_label;
      else if (values[at] != 0 && values[at] != 1)
        throw DataError(place(*labels_, rows[at / width]), "a finding must be 1 or 0, or NaN where it is unknown");
    }
    Tensor findings = Tensor::allocate("labels", DType::f32, {std::ssize(rows), width});
    findings.write(0, values);
    return findings;
  }
  if (measurements_) return {"labels", DType::f32, {std::ssize(rows), width}, finite_floats(*labels_, rows).bytes()};
  const Tensor given = gather(labels_->values, rows);
  Tensor classes =
      Tensor::allocate("labels", DType::i64, given.shape().size() == 3 ? given.shape() : Shape{std::ssize(rows)});
  const auto out = classes.mutable_values<std::int64_t>();
  std::size_t at = 0;
  const std::function<std::string()> where = [&] { return place(*labels_, rows[at / width]); };
  for (const double label : values_of(given)) {
    out[at] = numbered_.class_of(label, where);
    ++at;
  }
  return classes;
}

Batch ArraySplit::read(RowSpan rows) const { return {read_inputs(rows), read_labels(rows)}; }

std::vector<std::int64_t> ArraySplit::classes() const {
  std::vector<std::int64_t> classes;
  for (std::int64_t row = 0; !measurements_ && std::cmp_less(row, size()); ++row) {
    const Tensor label = read_labels({&row, 1});
    classes.push_back(label.shape().size() == 1 ? label.values<std::int64_t>()[0]
                                                : main_class(label.values<std::int64_t>()));
  }
  return classes;
}

std::uint64_t ArraySplit::lot(std::int64_t row) const {
  return hash_of(gather(inputs_.values, {&row, 1}).bytes().text());
}

std::uint64_t ArraySplit::fingerprint(std::int64_t row) const {
  return lot(row) + (labels_ ? hash_of(gather(labels_->values, {&row, 1}).bytes().text()) : 0);
}

Split::Files ArraySplit::write(RowSpan rows, const fs::path& stem) const {
  return writer_(gather(inputs_.values, rows), gather(labels_.value().values, rows), stem);
}

}  // namespace muster::datasets
