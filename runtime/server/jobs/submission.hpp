#pragma once

// Turning what an admin has signed into a job's record. These throw InputError for a job that fails its check.

#include <optional>

#include "server/jobs/job_archive.hpp"
#include "server/jobs/loaded_job.hpp"

namespace muster {

/// Checks the job that `bundle` describes, whose files are in the archive's working copy, and notes it in `record`.
/// Returns the sites that it needs.
SiteNeeds describe_job(proto::JobRecord& record, const proto::Bundle& bundle, const JobArchive& archive,
                       const CodePolicy& policy);

/// Checks the latest retune of `bundle`, whose assignments are `changes`, so that a slip does not fail a job that is
/// running well.
void check_retune(const proto::Bundle& bundle, std::span<const std::string> changes, const JobArchive& archive,
                  const CodePolicy& policy);

/// Why a stored job cannot go on under this Muster, and what to do about it: it carries plugins that were built for
/// another. Empty if that is not so. It loads no plugin.
std::string outdated_plugins(const proto::JobRecord& record, const JobArchive& archive);

/// A checkpoint of the job `from`, with its blobs copied, for the job `to` to go on from.
proto::Checkpoint carry_over(const JobArchive& from, std::int64_t round, const JobArchive& to);

}  // namespace muster
