#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "provisioning/project.hpp"

namespace muster {

/// What provision() has done, by the participants' names.
struct Provision {
  std::vector<std::string> added;
  std::vector<std::string> revoked;
  bool new_authority = false;
  /// The authority's list of revocations, if it has one.
  std::filesystem::path revocations;
};

/// Makes `out`/ca and a kit `out`/NAME for each participant that has none. It revokes the certificates of those who are
/// no longer in the project, or have another role or organisation. No kit is ever changed. Throws InputError, before
/// writing anything, if one disagrees with the project.
Provision provision(const Project& project, const std::filesystem::path& out);

}  // namespace muster
