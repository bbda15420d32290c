#pragma once

#include <filesystem>
#include <vector>

#include <muster/tensor.hpp>

namespace muster {

/// Checks the file's framing and returns its tensors, whose values stay in the file until they are needed.
/// `file` may also be a Hugging Face model's folder, or its index of shards. Throws InputError, naming the file and the
/// fault.
std::vector<Tensor> load_safetensors(const std::filesystem::path& file);

/// Writes the file whole or not at all.
void save_safetensors(const std::filesystem::path& file, const std::vector<Tensor>& tensors);

/// The bytes of such a file, in parts that share the tensors' own.
std::vector<Bytes> safetensors_parts(const std::vector<Tensor>& tensors);
/// The tensors of such a file's bytes, as slices of them. Throws Error, naming the fault.
std::vector<Tensor> parse_safetensors(const Bytes& bytes);

}  // namespace muster
