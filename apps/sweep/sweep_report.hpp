#pragma once

#include "sweep/sweep_plan.hpp"
#include "terminal/table.hpp"

namespace muster::cli {

/// In a run's folder, why it left no result.
inline constexpr const char* error_file = "error.txt";

struct SweepReport {
  std::vector<Row> table;
  std::size_t completed = 0;
};

/// Writes results.csv, runs.csv and curves.svg into `out`. `runs` has each cell's folders, relative to it.
SweepReport report_sweep(const SweepPlan& plan, const std::vector<std::vector<std::filesystem::path>>& runs,
                         const std::filesystem::path& out);

/// JSON: the processor, memory and kernel, and the versions and commit that Muster was built from.
std::string describe_machine();

/// Throws InputError if the run has completed without the metric that the sweep names.
void require_metric(const SweepPlan& plan, const std::filesystem::path& run);

}  // namespace muster::cli
