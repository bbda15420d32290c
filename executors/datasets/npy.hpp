#pragma once

#include <filesystem>

#include <muster/tensor.hpp>

namespace muster::datasets {

/// The values stay in the file until they are needed. Throws DataError.
Tensor read_npy(const std::filesystem::path& path);
void write_npy(const std::filesystem::path& path, const Tensor& array);

}  // namespace muster::datasets
