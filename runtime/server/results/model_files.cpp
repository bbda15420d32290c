#include "server/results/model_files.hpp"

#include <muster/text.hpp>

#include "core/base/file.hpp"
#include "core/tensor/model_folder.hpp"
#include "core/tensor/safetensors.hpp"

namespace muster {
namespace {

/// Empty if the model names no such path inside the job's folder.
std::filesystem::path path_under(const char* key, const JobSpec& spec) {
  const Setting* option = spec.model->setting->find(key);
  const auto path = std::filesystem::path(option != nullptr ? option->text : "").lexically_normal();
  return path.empty() || path.is_absolute() || *path.begin() == ".." ? "" : spec.folder / path;
}

}  // namespace

std::vector<std::string> complete_model_folder(JobArchive::Snapshot& snapshot, const JobSpec& spec) {
  if (!spec.model || !snapshot.files.contains("model.safetensors")) return {};
  const std::filesystem::path first = path_under("file", spec);
  std::filesystem::path settings = !first.empty() && is_model_folder(first) ? first : "";
  if (const auto config = path_under("config", spec); is_directory(config) && !settings_files(config).empty())
    settings = config;
  if (settings.empty() && !is_marked_as_pytorch(first)) return {};
  for (auto& [path, file] : snapshot.files)
    if (matches_any({"model.safetensors", "best/*.safetensors", "personal/*.safetensors"}, path))
      file = {encode_safetensors({decode_safetensors(file.bytes).tensors, {{"format", "pt"}}}).lazily_joined()};
  std::vector<std::string> added;
  for (const auto& file : settings.empty() ? std::vector<std::filesystem::path>() : settings_files(settings))
    snapshot.files.insert({added.emplace_back(file.filename()), {file_bytes(file)}});
  if (snapshot.files.contains("adapter_config.json"))
    snapshot.files[added.emplace_back(adapter_file)] = snapshot.files.at("model.safetensors");
  return added;
}

}  // namespace muster
