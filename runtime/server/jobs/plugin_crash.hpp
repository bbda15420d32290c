#pragma once

// A server's plugins run in its own process, so one that crashes would do so at each start, and take all jobs with it.

#include "server/jobs/job_archive.hpp"

namespace muster {

/// Why the job must fail, if the last server to run the jobs in `folder` died in a plugin that was at work for it.
/// Empty if that is not so.
std::string crash_caused_by(const proto::JobRecord& record, const JobArchive& archive,
                            const std::filesystem::path& folder);
/// Forgets that crash, and has the next one noted there.
void await_crashes_in(const std::filesystem::path& folder);

}  // namespace muster
