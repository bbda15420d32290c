#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "core/job/option_reader.hpp"
#include "core/plugins/catalog.hpp"

namespace muster {

/// The code that a job folder carries: its plugins and scripts.
struct JobCode {
  std::vector<std::string> files;
  /// Of their names and contents. Empty if there are none.
  std::string digest;
};

/// Which code may run on a machine: the `plugins` and `policy.job_code` of site.yml or server.yml.
struct CodePolicy {
  std::vector<std::filesystem::path> plugins;
  /// "allow", "deny", or digests.
  std::vector<std::string> job_code{"deny"};

  static CodePolicy read(Options& file, Options& policy);

  /// Why the job's code may not run, and how to approve it in `file`. Empty if it may.
  std::string objection(const JobCode& code, const std::string& file) const;
  /// Loads this machine's plugins.
  void load_plugins(Catalog& catalog) const;
};

/// Loads the plugins in a job's folder. Check the policy first: loading a library runs its code.
void load_job_plugins(Catalog& catalog, const std::filesystem::path& job_folder);

}  // namespace muster
