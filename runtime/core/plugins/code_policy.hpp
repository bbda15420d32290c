#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "core/job/option_reader.hpp"
#include "core/plugins/catalog.hpp"
#include "core/plugins/kept_builds.hpp"

namespace muster {

/// The code that a job folder carries: its plugins and scripts.
struct JobCode {
  std::vector<std::string> files;
  /// Of their names and contents. Empty if there are none.
  std::string digest;
};

/// Which code may run on a machine: the `plugins`, `components` and `policy.job_code` of site.yml or server.yml.
struct CodePolicy {
  std::vector<std::filesystem::path> plugins;
  /// "allow", "deny", or digests.
  std::vector<std::string> job_code{"deny"};
  /// Only scripts can be kept in a sandbox, so no other code of a job may run.
  bool sandboxed = false;

  OwnOptions own_options;
  /// The types that the machine's own filters, handlers and datasets name. No job can replace their plugins.
  std::set<std::string> imposed;

  /// Paths start from `folder`.
  static CodePolicy read(OptionReader& file, Options& policy, const std::filesystem::path& folder);

  /// Why the job's code may not run, and how to approve it in `file`. Empty if it may.
  std::string objection(const JobCode& code, const std::string& file) const;
  /// Loads this machine's plugins, from where they are installed or else from the copies that are `kept`.
  ///
  /// It also loads those that a job `carries`, so check the policy first: loading a library runs its code. Each takes
  /// the place of an installed plugin of the same name, unless that one is imposed.
  void load_plugins(Catalog& catalog, PluginFiles carries = {}, const KeptBuilds* kept = nullptr) const;
  /// The same policy, with these installed too.
  CodePolicy with(const std::vector<std::filesystem::path>& more) const;
};

}  // namespace muster
