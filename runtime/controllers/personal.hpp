#pragma once

#include <muster/plugin.hpp>

namespace muster::controllers {

/// Gives each participant that has results its next model, and makes the round's model the mean of what they sent.
void aggregate_personally(Round& round, Aggregator& aggregator, const std::vector<Result>& results);

/// Records the metrics of each edge's sites, pooled, as the group SPLIT@EDGE.
void record_by_edge(Round& round, const std::string& split, const std::vector<Result>& results);

}  // namespace muster::controllers
