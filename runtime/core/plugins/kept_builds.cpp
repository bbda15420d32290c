#include "core/plugins/kept_builds.hpp"

#include <nlohmann/json.hpp>

#include <muster/plugin.hpp>

#include "core/base/digest.hpp"
#include "core/base/file.hpp"
#include "core/base/formats.hpp"

namespace muster {
namespace {

constexpr int builds_format = 1;

}  // namespace

std::filesystem::path KeptBuilds::path_of(const std::string& digest, const std::filesystem::path& name) const {
  return folder_ / digest / name.filename();
}

PluginFile KeptBuilds::copy(const PluginFile& installed) const {
  std::filesystem::path path = path_of(installed.build.sha256(), installed.path);
  if (!exists(path)) {
    // The file can have been replaced since it was read, so the copy goes by what it holds.
    const Bytes contents = Bytes::copy_of(file_bytes(installed.path).text());
    write_file(path = path_of(sha256(contents), installed.path), contents, 0700);
  }
  PluginFile kept = PluginFile::read(path);
  kept.installed = installed.path;
  return kept;
}

PluginFiles KeptBuilds::pinned() const {
  PluginFiles files;
  if (list_.empty() || !exists(list_)) return files;
  const auto list = nlohmann::json::parse(read_text(list_));
  require_known_format(list_, list.value("format", 0), builds_format);
  if (list.at("api_version") != api_version) return files;
  for (const auto& entry : list.at("builds"))
    if (const auto path = path_of(entry.at("sha256"), entry.at("file").get<std::string>()); exists(path))
      files.push_back(PluginFile::read(path));
  return files;
}

PluginFiles KeptBuilds::choose(const PluginFiles& installed) const {
  const PluginFiles earlier = installed.empty() ? PluginFiles() : pinned();
  PluginFiles chosen;
  for (const PluginFile& file : installed) {
    if (std::ranges::count(earlier, file.name(), &PluginFile::name) == 0) chosen.push_back(copy(file));
    for (const PluginFile& kept : earlier)
      if (kept.name() == file.name()) chosen.emplace_back(kept).installed = file.path;
  }
  return chosen;
}

void KeptBuilds::pin(const PluginFiles& chosen) const {
  if (list_.empty() || chosen.empty()) return;
  PluginFiles all = pinned();
  const std::size_t before = all.size();
  for (const PluginFile& file : chosen)
    if (std::ranges::count(all, file.path, &PluginFile::path) == 0) all.push_back(file);
  if (all.size() == before) return;
  nlohmann::json list{{"format", builds_format}, {"api_version", api_version}};
  for (const PluginFile& file : all)
    list["builds"].push_back({{"sha256", file.build.sha256()}, {"file", file.path.filename().string()}});
  write_file(list_, list.dump(1), 0600);
}

}  // namespace muster
