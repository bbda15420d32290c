#pragma once

#include <map>

#include "core/base/file.hpp"
#include "core/plugins/plugin_file.hpp"
#include "site/agent/agent.hpp"
#include "site/site_config.hpp"

namespace muster {

/// What a site's heartbeat says of its installed plugins. It loads none, and reads a file again only if that has
/// changed.
class InstalledPlugins {
 public:
  explicit InstalledPlugins(const HostedSite& site) : site_(site) {}

  /// While site.yml or a plugin is being written, this stays as it was.
  const std::vector<proto::PluginBuild>& now() {
    constexpr std::size_t most = 50;
    try {
      std::map<Stamp, proto::PluginBuild> seen;
      for (const std::filesystem::path& path : SiteConfig::load(site_.config_now()).code.plugins) {
        for (const std::filesystem::path& file : libraries_at(path)) {
          const Stamp stamp(file, last_write_time(file), FileStatus::of(file).value_or(FileStatus()).identity);
          if (seen.size() < most)
            seen[stamp] = known_.contains(stamp) ? known_.at(stamp) : PluginFile::read(file).build;
        }
      }
      known_ = std::move(seen);
      builds_.clear();
      for (const auto& [stamp, build] : known_) builds_.push_back(build);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a job that needs them says what is wrong
    }
    return builds_;
  }

 private:
  using Stamp = std::tuple<std::filesystem::path, std::filesystem::file_time_type, decltype(FileStatus::identity)>;

  const HostedSite& site_;
  std::map<Stamp, proto::PluginBuild> known_;
  std::vector<proto::PluginBuild> builds_;
};

}  // namespace muster
