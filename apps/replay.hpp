#pragma once

// `simulate --replay`, which has asynchronous updates arrive as they did in an earlier run.

#include <filesystem>

#include "core/job/job_spec.hpp"

namespace muster::cli {

/// The overrides that give each controller of `job` that has had asynchronous rounds in `result` their order of
/// arrival, as its option `replay`. Throws InputError.
std::vector<std::string> recorded_arrivals(const std::filesystem::path& result, const JobSpec& job);
/// A sentence that says whether the two result folders have the same model.
std::string compare_with_original(const std::filesystem::path& replayed, const std::filesystem::path& original);

}  // namespace muster::cli
