#pragma once

// The folder that Hugging Face's `save_pretrained` writes: weights in one file or in shards, and settings beside them.

#include <filesystem>
#include <vector>

namespace muster {

/// Whether the path is such a folder, or its index of shards.
bool is_model_folder(const std::filesystem::path& path);
/// The safetensors files of such a folder or index. Any other file stands for itself. Throws InputError.
std::vector<std::filesystem::path> weight_files(const std::filesystem::path& path);
/// The model's and the tokenizer's settings, in a folder or beside a file.
std::vector<std::filesystem::path> settings_files(const std::filesystem::path& path);
/// Whether it is a safetensors file with the mark "format: pt", which Transformers looks for.
bool is_marked_as_pytorch(const std::filesystem::path& file);
/// All that loading the folder or the index needs.
std::vector<std::filesystem::path> model_folder_files(const std::filesystem::path& path);

}  // namespace muster
