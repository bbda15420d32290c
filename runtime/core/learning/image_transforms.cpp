#include "core/learning/image_transforms.hpp"

#include <cmath>
#include <numeric>
#include <random>

#include <fmt/format.h>

#include <muster/options.hpp>

namespace muster {
namespace {

/// The source pixels behind one resized pixel, along one axis.
struct Taps {
  std::int64_t first;
  std::vector<float> weights;
};

/// A triangle filter, which widens when shrinking so that every source pixel counts.
std::vector<Taps> triangle_taps(std::int64_t from, std::int64_t to) {
  const double scale = static_cast<double>(from) / static_cast<double>(to);
  const double reach = std::max(scale, 1.0);
  std::vector<Taps> all;
  for (std::int64_t i = 0; i < to; ++i) {
    const double centre = (static_cast<double>(i) + 0.5) * scale;
    Taps& taps = all.emplace_back(std::max<std::int64_t>(std::llround(centre - reach), 0));
    double total = 0;
    for (std::int64_t j = taps.first; j < std::min<std::int64_t>(std::llround(centre + reach), from); ++j)
      total += taps.weights.emplace_back(std::max(1 - (std::abs(static_cast<double>(j) + 0.5 - centre) / reach), 0.0));
    for (float& weight : taps.weights) weight /= static_cast<float>(total);
  }
  return all;
}

void resize_values(std::span<const float> in, std::int64_t height, std::int64_t width, Tensor& out) {
  const auto down = triangle_taps(height, out.shape().end()[-2]);
  const auto across = triangle_taps(width, out.shape().back());
  auto next = out.mutable_values<float>().begin();
  std::vector<float> line(width);
  for (; !in.empty(); in = in.subspan(height * width)) {
    for (const Taps& rows : down) {
      std::ranges::fill(line, 0);
      for (std::int64_t y = rows.first; const float weight : rows.weights) {
        const float* source = &in[y++ * width];
        for (std::int64_t x = 0; x < width; ++x) line[x] += weight * source[x];
      }
      for (const Taps& taps : across)
        *next++ = std::inner_product(taps.weights.begin(), taps.weights.end(), line.begin() + taps.first, 0.0F);
    }
  }
}

void resize_labels(std::span<const std::int64_t> in, std::int64_t height, std::int64_t width, Tensor& out) {
  const std::int64_t rows = out.shape().end()[-2];
  const std::int64_t columns = out.shape().back();
  auto next = out.mutable_values<std::int64_t>().begin();
  for (; !in.empty(); in = in.subspan(height * width))
    for (std::int64_t y = 0; y < rows; ++y)
      for (std::int64_t x = 0; x < columns; ++x)
        *next++ = in[((((2 * y) + 1) * height / (2 * rows)) * width) + (((2 * x) + 1) * width / (2 * columns))];
}

struct Move {
  bool flip;
  bool flip_vertical;
  std::int64_t down;
  std::int64_t right;
};

template <class T>
void move_planes(Tensor& tensor, const std::vector<Move>& moves, T outside) {
  const Tensor source = tensor;
  const std::int64_t height = tensor.shape().end()[-2];
  const std::int64_t width = tensor.shape().back();
  const std::int64_t planes = static_cast<std::int64_t>(tensor.size()) / height / width;
  const auto in = source.values<T>();
  auto next = tensor.mutable_values<T>().begin();
  for (std::int64_t plane = 0; plane < planes; ++plane) {
    const Move& move = moves[plane * moves.size() / planes];
    for (std::int64_t y = 0; y < height; ++y) {
      const std::int64_t row = (move.flip_vertical ? height - 1 - y : y) + move.down;
      for (std::int64_t x = 0; x < width; ++x) {
        const std::int64_t column = (move.flip ? width - 1 - x : x) + move.right;
        const bool inside = row >= 0 && row < height && column >= 0 && column < width;
        *next++ = inside ? in[(((plane * height) + row) * width) + column] : outside;
      }
    }
  }
}

}  // namespace

Tensor resized(const Tensor& images, std::int64_t height, std::int64_t width) {
  Shape shape = images.shape();
  const std::int64_t old_height = std::exchange(shape.at(shape.size() - 2), height);
  const std::int64_t old_width = std::exchange(shape.back(), width);
  if (shape == images.shape()) return images;
  Tensor out = Tensor::zeros(images.name(), images.dtype(), shape);
  if (images.dtype() == DType::i64)
    resize_labels(images.values<std::int64_t>(), old_height, old_width, out);
  else
    resize_values(images.values<float>(), old_height, old_width, out);
  return out;
}

Tensor with_channels(const Tensor& images, int channels) {
  Shape shape = images.shape();
  const std::int64_t given = std::exchange(shape[1], channels);
  if (given == channels) return images;
  if (given * channels != 3)
    throw Error(fmt::format("the dataset's images have {} channels, but the job takes {}", given, channels));
  Tensor out = Tensor::allocate(images.name(), DType::f32, shape);
  const std::int64_t area = shape[2] * shape[3];
  auto next = out.mutable_values<float>().begin();
  for (auto in = images.values<float>(); !in.empty(); in = in.subspan(given * area))
    for (std::int64_t i = 0; i < channels * area; ++i)
      *next++ = given == 1 ? in[i % area] : (0.299F * in[i]) + (0.587F * in[area + i]) + (0.114F * in[(2 * area) + i]);
  return out;
}

void normalize(Tensor& images, const std::vector<double>& mean, const std::vector<double>& deviation) {
  const std::int64_t channels = images.shape()[1];
  for (const auto* given : {&mean, &deviation})
    if (given->size() != 1 && std::ssize(*given) != channels)
      throw Error(fmt::format("data.normalize is for {} channels, but the images have {}", given->size(), channels));
  const std::int64_t area = images.shape()[2] * images.shape()[3];
  std::size_t plane = 0;
  for (auto rest = images.mutable_values<float>(); !rest.empty(); rest = rest.subspan(area), ++plane) {
    const auto centre = static_cast<float>(mean[plane % mean.size()]);
    const auto scale = static_cast<float>(deviation[plane % deviation.size()]);
    for (float& value : rest.first(area)) value = (value - centre) / scale;
  }
}

Augmentation Augmentation::read(Options& options) {
  return {
      .flip = options.get("flip", false, "mirrors half of the images, left to right"),
      .flip_vertical = options.get("flip_vertical", false, "mirrors half of the images, top to bottom"),
      .crop = options.get("crop", 0, "pads by this many pixels, and crops back at random", {.min = 0, .max = 16384})};
}

void augment(Batch& batch, const Augmentation& augmentation) {
  if (batch.inputs.shape().size() != 4) throw Error("\"augment\" is for images, and the dataset has none");
  std::mt19937_64 random(augmentation.seed);
  std::uniform_int_distribution<std::int64_t> shift(-augmentation.crop, augmentation.crop);
  std::vector<Move> moves(batch.inputs.shape()[0]);
  for (Move& move : moves)
    move = {random() % 2 == 0 && augmentation.flip, random() % 2 == 0 && augmentation.flip_vertical, shift(random),
            shift(random)};
  move_planes(batch.inputs, moves, 0.0F);
  if (batch.labels.shape().size() == 3) move_planes(batch.labels, moves, ignored_label);
}

}  // namespace muster
