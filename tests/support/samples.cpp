#include "support/samples.hpp"

#include <random>

#include "core/base/file.hpp"

namespace muster::test {

Tensor tensor_of(const std::string& name, DType dtype, const Numbers& values) {
  Tensor tensor = Tensor::allocate(name, dtype, {std::ssize(values)});
  tensor.write(0, values);
  return tensor;
}

Numbers values_of(const Tensor& tensor) {
  Numbers values(tensor.size());
  tensor.read(0, values);
  return values;
}

Payload weights(const Numbers& values, std::int64_t samples) {
  return {.tensors = {tensor_of("w", DType::f32, values)}, .samples = samples};
}

std::string idx_bytes(const Shape& shape, const std::string& values) {
  std::string bytes{0, 0, 8, static_cast<char>(shape.size())};
  for (const std::int64_t extent : shape)
    for (const int shift : {24, 16, 8, 0}) bytes += static_cast<char>(extent >> shift);
  return bytes + values;
}

std::filesystem::path write_squares(const std::filesystem::path& folder, int samples, unsigned seed) {
  std::mt19937 random(seed);
  for (const std::string split : {"train", "test"}) {
    std::string images;
    std::string labels;
    for (int sample = 0; sample < samples; ++sample) {
      labels += static_cast<char>(sample % 4);
      for (int pixel = 0; pixel < 64; ++pixel)
        images += static_cast<char>((random() % 128) + ((pixel / 32 * 2) + (pixel % 8 / 4) == sample % 4 ? 120 : 0));
    }
    write_file(folder / (split + "-images"), idx_bytes({samples, 8, 8}, images));
    write_file(folder / (split + "-labels"), idx_bytes({samples}, labels));
  }
  write_file(folder / "site.yml", std::string(R"(datasets:
  squares:
    format: idx
    train: {images: train-images, labels: train-labels}
    test: {images: test-images, labels: test-labels}
)"));
  return folder / "site.yml";
}

}  // namespace muster::test
