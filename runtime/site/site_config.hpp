#pragma once

#include <chrono>
#include <filesystem>
#include <memory>

#include "core/base/log.hpp"
#include "core/job/component_host.hpp"
#include "core/job/job_spec.hpp"
#include "core/plugins/code_policy.hpp"
#include "site/site_policy.hpp"
#include "wire/socket.hpp"

namespace muster {

/// site.yml.
struct SiteConfig {
  std::shared_ptr<Setting> root;
  Resources resources;
  Duration fetch_interval = std::chrono::seconds(5);
  Duration stall_timeout = default_stall_timeout;
  Duration abort_grace = std::chrono::seconds(10);
  std::size_t max_jobs = 1;
  /// Unset keeps them for ever.
  std::optional<Duration> keep_ended_jobs;
  LogFormat log_format = LogFormat::text;
  CodePolicy code;
  SitePolicy policy;
  /// The site's own datasets, handlers and policy filters.
  SideSpec own;

  /// An empty path gives the defaults. Throws InputError, with file and line.
  static SiteConfig load(const std::filesystem::path& file);
  /// Declares the file's keys to a reader that is describing.
  static void declare(OptionReader& reader);
  /// Checks the options of its built-in components, and that its secrets are there, without loading a plugin or reading
  /// a dataset.
  void check() const;
  /// The job's site components together with the site's own, whose filters sit nearest the wire, and with the
  /// datasets that the policy allows. They point into this object.
  SideSpec around(SideSpec job) const;
  /// The entry of one of its datasets. Throws InputError, with the nearest spelling, if there is none.
  const ComponentEntry& dataset(const std::string& name) const;
  /// That entry without its splits and its holdout, which leaves the options that say how its files are written.
  Setting reading_of(const std::string& name) const;
  /// Completes the sandbox, if there is one, with those two folders and the paths of all datasets.
  void hide_from_scripts(const std::filesystem::path& kit, const std::filesystem::path& workspace, Catalog& catalog);
  /// The run of the job with this id at `site`. It points into this object and into `job`.
  HostSetup host_for(const JobSpec& job, const std::string& id, const std::string& site) const;
  /// Throws PolicyRefusal unless the site takes a job from this signer, with this code.
  void check_origin(const Identity& signer, const JobCode& job_code) const;
};

}  // namespace muster
