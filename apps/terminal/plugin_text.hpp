#pragma once

#include "core/plugins/plugin_file.hpp"
#include "terminal/json_output.hpp"

namespace muster::cli {

/// As in "acme 1.2.0 (3fa2c1d09b7e)", from a plugin's entry in one of the server's replies.
inline std::string describe_plugin(const Json& entry) {
  proto::PluginBuild build;
  build.set_name(entry["name"].get<std::string>());
  build.set_version(entry["version"].get<std::string>());
  build.set_sha256(entry["sha256"].get<std::string>());
  return describe(build);
}

inline Json plugin_json(const proto::PluginBuild& build) {
  return {{"name", build.name()}, {"version", build.version()}, {"sha256", build.sha256()}};
}

}  // namespace muster::cli
