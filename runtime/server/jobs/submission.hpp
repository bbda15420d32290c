#pragma once

// Turning what an admin has signed into a job's record. These throw InputError for a job that fails its check.

#include <optional>

#include "server/jobs/job_archive.hpp"
#include "server/jobs/loaded_job.hpp"

namespace muster {

/// Checks a new job, stores its `files` in the archive, and describes it in `record`. Returns it with its traits.
std::unique_ptr<LoadedJob> store_submission(proto::JobRecord& record, const proto::Bundle& bundle,
                                            const OpenedBundle& opened, const Bytes& files, const JobArchive& archive,
                                            const ServerConfig& config);

/// Checks a retune that `caller` has signed, so that a slip does not fail a job that is running well, and adds it to
/// `record`. Returns its assignments, or nothing if the record has this very retune already.
std::optional<std::vector<std::string>> add_retune(proto::JobRecord& record, const proto::Bundle& retune,
                                                   const std::string& caller, const Kit& kit, const JobArchive& archive,
                                                   const ServerConfig& config);

/// Why a stored job cannot go on under this Muster, and what to do about it: it carries plugins that were built for
/// another. Empty if that is not so. It loads no plugin.
std::string outdated_plugins(const proto::JobRecord& record, const JobArchive& archive);

/// Throws InputError if a new job's `files` hold a plugin that the stored job carries for another version of Muster.
void refuse_outdated_copies(const proto::FileList& files, const proto::JobRecord& stored);

/// Why a stored job must not go on: the certificate that signed it, or one of its retunes, has been revoked. Empty if
/// that is not so.
std::string revoked_signer(const proto::JobRecord& record, const Kit& kit);

}  // namespace muster
