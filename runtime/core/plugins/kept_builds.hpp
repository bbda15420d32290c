#pragma once

#include "core/plugins/plugin_file.hpp"

namespace muster {

/// Copies of the builds of plugins that a machine has run, in `DIGEST/NAME.so` below one folder. A process loads these,
/// so that installing a plugin, even over the old file, disturbs nothing that runs, and a job can keep its build.
class KeptBuilds {
 public:
  /// `list` is the file in which one job notes its builds. With none, each plugin is taken as it is installed now.
  explicit KeptBuilds(std::filesystem::path folder, std::filesystem::path list = {})
      : folder_(std::move(folder)), list_(std::move(list)) {}

  /// For each installed plugin, the copy of the build that the job began with, or else of the one that is there now.
  PluginFiles choose(const PluginFiles& installed) const;
  /// Holds the job to these from now on. Call it once they have loaded.
  void pin(const PluginFiles& chosen) const;

 private:
  std::filesystem::path path_of(const std::string& digest, const std::filesystem::path& name) const;
  PluginFile copy(const PluginFile& installed) const;
  /// Those of the job's whose copies are still there, and that this Muster can load.
  PluginFiles pinned() const;

  std::filesystem::path folder_;
  std::filesystem::path list_;
};

}  // namespace muster
