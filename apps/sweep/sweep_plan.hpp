#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace muster::cli {

/// sweep.yml.
struct SweepPlan {
  /// One point of the grid.
  struct Cell {
    /// One for each axis.
    std::vector<std::string> labels;
    /// As for `--set`.
    std::vector<std::string> overrides;
  };

  std::filesystem::path job;
  /// As for `muster simulate --sites`.
  std::string sites;
  int repetitions = 1;
  /// As "test" and "accuracy".
  std::string group;
  std::string metric;
  /// Where the file names that metric. Empty if it is the default.
  std::string metric_place;
  std::vector<std::string> axes;
  /// The first axis changes fastest.
  std::vector<Cell> cells;

  /// `overrides` change the file itself. Throws InputError, with file and line.
  static SweepPlan load(const std::filesystem::path& file, const std::vector<std::string>& overrides);
};

}  // namespace muster::cli
