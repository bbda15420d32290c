#include "core/tensor/model_folder.hpp"

#include <set>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <muster/text.hpp>

#include "core/base/file.hpp"
#include "core/tensor/safetensors.hpp"

namespace muster {
namespace {

bool is_shard_index(const std::filesystem::path& path) { return path.string().ends_with(".safetensors.index.json"); }

/// The file that has a folder's weights, or their index. Empty if there is none.
std::filesystem::path weights_in(const std::filesystem::path& folder) {
  for (const char* name : {"model.safetensors.index.json", "adapter_model.safetensors", "model.safetensors"})
    if (std::error_code no_path; is_regular_file(folder / name, no_path)) return folder / name;
  return {};
}

}  // namespace

bool is_model_folder(const std::filesystem::path& path) {
  std::error_code no_path;
  return is_shard_index(path) ? is_regular_file(path, no_path) : !weights_in(path).empty();
}

std::vector<std::filesystem::path> weight_files(const std::filesystem::path& path) {
  const std::filesystem::path file = is_directory(path) ? weights_in(path) : path;
  if (file.empty())
    throw InputError(
        fmt::format("the folder {} has no model.safetensors, adapter_model.safetensors or index of shards; "
                    "save_pretrained writes them",
                    path.string()));
  if (!is_shard_index(file)) return {file};
  std::set<std::filesystem::path> shards;
  try {
    const auto index = nlohmann::json::parse(read_text(file, std::size_t{64} << 20U));
    for (const auto& shard : index.at("weight_map"))
      shards.insert(path_inside(file.parent_path(), shard.get<std::string>()));
  } catch (const nlohmann::json::exception& error) {
    throw InputError(fmt::format("{} is no index of shards: {:.200}", file.string(), error.what()));
  }
  return {shards.begin(), shards.end()};
}

bool is_marked_as_pytorch(const std::filesystem::path& file) {
  return file.extension() == ".safetensors" && is_regular_file(file) &&
         decode_safetensors(file_bytes(file)).metadata["format"] == "pt";
}

std::vector<std::filesystem::path> settings_files(const std::filesystem::path& path) {
  std::vector<std::filesystem::path> files;
  for (const auto& entry : std::filesystem::directory_iterator(is_directory(path) ? path : path.parent_path()))
    if (entry.is_regular_file() &&
        matches_any({"config.json", "*_config.json", "tokenizer.json", "tokenizer.model", "spiece.model", "vocab.json",
                     "vocab.txt", "merges.txt", "special_tokens_map.json", "added_tokens.json", "chat_template.jinja"},
                    entry.path().filename()))
      files.push_back(entry.path());
  std::ranges::sort(files);
  return files;
}

std::vector<std::filesystem::path> model_folder_files(const std::filesystem::path& path) {
  std::vector<std::filesystem::path> files = weight_files(path);
  files.push_back(is_directory(path) ? weights_in(path) : path);
  std::ranges::copy(settings_files(path), std::back_inserter(files));
  return files;
}

}  // namespace muster
