#pragma once

#include "core/job/job_spec.hpp"
#include "server/jobs/job_archive.hpp"

namespace muster {

/// Where the new job `clone` starts, which goes on from a round of the job `origin`. The checkpoint's blobs are copied
/// into the archive `to`. Throws InputError if the clone would read data in another way than its model was trained to,
/// has no round left to run, or needs saved state that the sites no longer have.
Store::Start carry_over(const proto::JobRecord& origin, const JobArchive& from, std::int64_t round,
                        const JobSpec& clone, const JobArchive& to);

}  // namespace muster
