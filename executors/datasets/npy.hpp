#pragma once

#include <filesystem>

#include <muster/tensor.hpp>

namespace muster::datasets {

/// Of an .npz archive, it reads the array with the first of the `names` that is there. The values of an .npy file in C
/// order stay in the file until they are needed. Throws DataError.
Tensor read_npy(const std::filesystem::path& path, const std::vector<std::string>& names);
void write_npy(const std::filesystem::path& path, const Tensor& array);

}  // namespace muster::datasets
