#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <muster/payload.hpp>

namespace muster::test {

using Names = std::vector<std::string>;
using Numbers = std::vector<double>;

Tensor tensor_of(const std::string& name, DType dtype, const Numbers& values);
Numbers values_of(const Tensor& tensor);
/// Weights with one f32 tensor, "w".
Payload weights(const Numbers& values, std::int64_t samples = 1);

/// An uncompressed IDX file of unsigned bytes.
std::string idx_bytes(const Shape& shape, const std::string& values);
/// Writes 8x8 images of four classes, each with a bright quarter of its own, as the dataset "squares".
/// Returns its site.yml.
std::filesystem::path write_squares(const std::filesystem::path& folder, int samples, unsigned seed);

}  // namespace muster::test
