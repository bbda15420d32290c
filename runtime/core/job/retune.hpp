#pragma once

// What a retune may change. Each change is an assignment, as given to --set.

#include <span>

#include "core/job/job_spec.hpp"

namespace muster {

/// Throws InputError unless the assignment gives a single value to an option of a controller or an executor, and that
/// option is none that the runtime itself reads. This needs no component, so that a site's agent can check it.
void check_retune_form(const std::string& assignment);

/// Whether it may change what a site reads or releases, so that an owner who has approved the job is asked again. That
/// is all but the time-outs, `epochs` and the learning rate. Fewer `steps` or a smaller batch show more of single rows.
bool changes_terms(const std::string& assignment);

/// What to do about an option of a component that cannot be built on this machine.
enum class IfUnknown { accept, refuse };

/// Throws InputError unless each option that is set is retunable: in every component, or by its component's own word.
/// `job` has the assignments applied already.
void check_retunable(const JobSpec& job, Catalog& catalog, std::span<const std::string> assignments, IfUnknown unknown);

/// Throws InputError if an assignment makes a controller need more than the job's number of `sites`.
void check_sites_suffice(const JobSpec& job, Catalog& catalog, std::span<const std::string> assignments,
                         std::size_t sites);

}  // namespace muster
