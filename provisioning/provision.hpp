#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "provisioning/project.hpp"

namespace muster {

/// Makes `out`/ca and a kit `out`/NAME for each participant that has none, and returns the names of the new kits.
/// What exists is never changed. Throws InputError, before writing anything, if that disagrees with the project.
std::vector<std::string> provision(const Project& project, const std::filesystem::path& out);

}  // namespace muster
