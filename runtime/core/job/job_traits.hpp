#pragma once

#include "core/job/job_spec.hpp"

namespace muster {

/// Completes a job with what its controllers and its model declare: the traits of their tasks, the executors of their
/// helpers, and the site of a first model. A component that cannot be built from `catalog` adds only what its type
/// declares, if that is here. Call it once. Throws InputError if the job cannot give a helper what it needs.
void add_traits(JobSpec& job, Catalog& catalog);

}  // namespace muster
