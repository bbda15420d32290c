#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "core/base/participant.pb.h"

namespace muster {

/// A plugin's file, and what can be told of it without running it.
struct PluginFile {
  proto::PluginBuild build;
  std::filesystem::path path;
  /// Where it is installed, if `path` is a copy that a job keeps.
  std::filesystem::path installed;

  /// Throws InputError if it cannot be read.
  static PluginFile read(const std::filesystem::path& path);
  const std::string& name() const { return build.name(); }
  /// As its owner knows it.
  const std::filesystem::path& shown() const { return installed.empty() ? path : installed; }
};
using PluginFiles = std::vector<PluginFile>;

/// The file itself, or each `*.so` in a folder, in order of name. Throws InputError if there is no such path.
std::vector<std::filesystem::path> libraries_at(const std::filesystem::path& path);
PluginFiles plugins_at(const std::vector<std::filesystem::path>& paths);
/// Those that a job's folder carries.
PluginFiles plugins_of_job(const std::filesystem::path& job_folder);

/// As in "acme 1.2.0".
std::string name_and_version(const proto::PluginBuild& build);
/// As in "acme 1.2.0 (3fa2c1d09b7e)", with the start of its digest.
std::string describe(const proto::PluginBuild& build);

}  // namespace muster
