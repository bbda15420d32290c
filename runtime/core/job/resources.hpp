#pragma once

#include <filesystem>

#include <muster/context.hpp>
#include <muster/options.hpp>

namespace muster {

/// Reads `threads`, `python` and `environments`, which site.yml and server.yml both have. The file lies in `folder`.
Resources read_resources(Options& config, const std::filesystem::path& folder);

/// Makes `interpreter` stand in for all of those that `resources` names, as `--python` does. Empty changes nothing.
void use_interpreter(Resources& resources, const std::string& interpreter);

}  // namespace muster
