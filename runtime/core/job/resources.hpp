#pragma once

#include <filesystem>

#include <muster/context.hpp>
#include <muster/options.hpp>

namespace muster {

/// Reads `threads`, `python` and `environments`, which site.yml and server.yml both have. The file lies in `folder`.
Resources read_resources(Options& config, const std::filesystem::path& folder);

/// Reads `sandbox` from the `policy` of that `file`, which it hides. Nothing if there is to be no sandbox.
std::optional<Sandbox> read_sandbox(Options& policy, const std::filesystem::path& file, bool by_default = false);

/// Makes `interpreter` stand in for all of those that `resources` names, as `--python` does. Empty changes nothing.
void use_interpreter(Resources& resources, const std::string& interpreter);

}  // namespace muster
