#pragma once

#include <string>
#include <vector>

#include "core/job/job_spec.hpp"
#include "core/job/option_reader.hpp"

// A name that fits nothing is an error, since a filter for a misspelt site or task would let every result pass.
namespace muster {

/// The names of sites in `sites.only`, and in the `sites` of executors and filters.
std::vector<SiteName> site_names_in(const JobSpec& job);

/// Throws InputError for a name that is none of the `sites` or `edges`. A glob may fit sites that have yet to come, so
/// one that fits none gets only a sentence in the list that this returns.
std::vector<std::string> check_site_names(const std::vector<SiteName>& names, const std::vector<std::string>& sites,
                                          const std::vector<std::string>& edges);

/// Throws InputError for a filter's task that the job never hands out. `job` has its traits. If a controller does not
/// declare its tasks, only a near miss of another's is known to be wrong.
void check_filter_tasks(const JobSpec& job);

}  // namespace muster
