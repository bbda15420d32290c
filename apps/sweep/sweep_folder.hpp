#pragma once

#include "sweep/sweep_plan.hpp"

namespace muster::cli {

/// Writes sweep.json in the folder `out`. Runs may be added to a folder only while the job's files, the sites and their
/// data are those of the runs in it, so this throws InputError for any other. `file` is the plan's own.
void claim_sweep_folder(const std::filesystem::path& out, const SweepPlan& plan, const std::filesystem::path& file);

}  // namespace muster::cli
