#pragma once

#include <muster/samples.hpp>

#include "terminal/table.hpp"

namespace muster::cli {

/// A dataset's splits, with their classes numbered alike even where a split lacks some.
struct Census {
  struct Part {
    std::string name;
    const Split* split;
    /// Empty if its labels are not classes.
    std::vector<std::int64_t> classes;
  };

  /// Opens every split.
  Census(Dataset& dataset, const DataSpec& data);

  /// Each of these goes on from `start` with the samples, in all and by class.
  Row header(Row start) const;
  Row count(Row start, const Part& part, const Rows& rows) const;

  std::vector<Part> parts;
  std::vector<std::string> names;
};

}  // namespace muster::cli
