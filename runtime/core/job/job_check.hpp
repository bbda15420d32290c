#pragma once

// Finds, without any site, what would keep a job from running.

#include <set>

#include "core/job/job_spec.hpp"
#include "core/job/option_reader.hpp"

namespace muster {

struct JobCheck {
  /// Types that are not here, and must be plugins of the machines that run them.
  std::vector<std::string> deferred;
  /// Of all controllers that are here.
  std::int64_t rounds = 0;
  /// Whether the model, or one of the server's components, runs code from the job's folder.
  bool server_runs_job_code = false;
  /// The files of the job that sites do not get.
  std::set<std::string> server_files;
  /// For check_site_names(), once the server has the job's sites.
  std::vector<SiteName> site_names;
};

/// Adds the job's traits, and builds every component to check its options and fill in its defaults. Throws InputError
/// at the first fault.
/// `at_server`, only the sites' types can be deferred.
JobCheck check_job(JobSpec& job, Catalog& catalog, bool at_server);

/// Throws InputError if `filter`, built from `entry`, does not work at `point`.
void check_filter_point(const ComponentEntry& entry, const Filter& filter, FilterPoint point);

}  // namespace muster
