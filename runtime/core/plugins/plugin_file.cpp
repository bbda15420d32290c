#include "core/plugins/plugin_file.hpp"

#include <regex>

#include <fmt/format.h>

#include "core/base/digest.hpp"
#include "core/base/file.hpp"

namespace muster {

PluginFile PluginFile::read(const std::filesystem::path& path) {
  // What MUSTER_PLUGIN writes. The file of an earlier release has no label.
  constexpr std::string_view label = "@(#)muster plugin|";
  static const std::regex fields(R"(^([^|\x00]{0,100})\|([^|\x00]{0,100})\|)");
  const Bytes bytes = file_bytes(path);
  const std::string_view text = bytes.text();
  const std::size_t at = text.find(label);
  const std::string rest(at == std::string_view::npos ? "" : text.substr(at + label.size(), 202));
  std::smatch found;
  std::regex_search(rest, found, fields);
  PluginFile file{.path = path};
  file.build.set_name(found.length(1) > 0 ? found.str(1) : path.stem().string());
  file.build.set_version(found.str(2));
  file.build.set_sha256(sha256(bytes));
  return file;
}

std::vector<std::filesystem::path> libraries_at(const std::filesystem::path& path) {
  if (!exists(path))
    throw InputError(fmt::format("cannot load plugins from {}: there is no such file or folder", path.string()));
  if (!is_directory(path)) return {path};
  std::vector<std::filesystem::path> files;
  for (const auto& entry : std::filesystem::directory_iterator(path))
    if (entry.path().extension() == ".so" && !entry.path().filename().string().starts_with('.'))
      files.push_back(entry.path());
  std::ranges::sort(files);
  return files;
}

PluginFiles plugins_at(const std::vector<std::filesystem::path>& paths) {
  PluginFiles files;
  for (const std::filesystem::path& path : paths)
    std::ranges::transform(libraries_at(path), std::back_inserter(files), PluginFile::read);
  return files;
}

PluginFiles plugins_of_job(const std::filesystem::path& job_folder) {
  PluginFiles files = is_directory(job_folder / "plugins") ? plugins_at({job_folder / "plugins"}) : PluginFiles();
  for (PluginFile& file : files) file.build.set_carried(true);
  return files;
}

std::string name_and_version(const proto::PluginBuild& build) {
  return fmt::format("{} {}", build.name(), build.version().empty() ? "with no version" : build.version());
}

std::string describe(const proto::PluginBuild& build) {
  return fmt::format("{} ({:.12})", name_and_version(build), build.sha256());
}

}  // namespace muster
