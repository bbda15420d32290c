#pragma once

#include <filesystem>
#include <span>

#include <muster/tensor.hpp>

// PNG and JPEG, told apart by their contents. The readers throw DataError.

namespace muster {

/// f32 [1, channels, height, width] from 0 to 1, with one channel or three. It is as a viewer shows it: upright,
/// and over white where it is transparent.
Tensor read_image(const std::filesystem::path& file);
/// i32 [1, height, width]: a PNG's grey values, or its indices into a palette.
Tensor read_mask(const std::filesystem::path& file);
/// A grey PNG of 8 bits, or of 16 if `classes` needs them.
void write_mask(const std::filesystem::path& file, const Tensor& mask, std::int64_t classes);

}  // namespace muster
