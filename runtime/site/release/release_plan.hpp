#pragma once

#include <string>
#include <vector>

#include "core/job/component_host.hpp"
#include "site/site_policy.hpp"

namespace muster {

/// All that the job would send from the site and under which protection, in plain sentences. `host` has the site's
/// components for it. Throws PolicyRefusal if the site would refuse the job before round 1.
std::vector<std::string> describe_releases(const SitePolicy& policy, const JobSpec& job, const ComponentHost& host,
                                           const std::string& site);

}  // namespace muster
