#pragma once

#include "server/scheduler/scheduler.hpp"

namespace muster {

/// The files of a result folder, with the model of `round` or else the last one that is whole.
FileSet result_folder(const JobView& job, std::optional<std::int64_t> round);

/// A proto::SharedResult for a site. It has files only if the job has completed with that site, and shares its result.
FileOffer share_result(const JobView& job, const std::string& site, const std::string& participant);

}  // namespace muster
