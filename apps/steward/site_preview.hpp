#pragma once

// What a job would send from a site, for the commands that show it before anything runs.

#include <string>
#include <vector>

#include "site/site_config.hpp"

namespace muster {

/// In sentences. It builds the site's components for the job from `catalog`, and opens no dataset. `job` has its
/// traits. Throws PolicyRefusal if the site would refuse the job.
std::vector<std::string> preview_releases(const SiteConfig& config, const JobSpec& job, const JobCode& code,
                                          const std::string& site, Catalog& catalog);

void print_releases(const std::string& site, const std::vector<std::string>& sentences);

}  // namespace muster
