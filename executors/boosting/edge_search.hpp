#pragma once

#include "protocol.hpp"

namespace muster::boosting {

/// How many of all sites' values lie below each probe. The probes are by feature, and `count` is their number.
using CountBelow = std::function<std::vector<std::uint64_t>(const Edges& probes, std::size_t count)>;

/// The edges of each feature's bins: a bin for each value if it has at most `max_bin`, and otherwise at the exact
/// quantiles. It learns of the data only through sums, which masks can hide, and which do not depend on which site has
/// a row. It asks about 9 times, or up to 33 with very many features.
Edges find_edges(std::size_t features, std::size_t max_bin, const CountBelow& ask);

}  // namespace muster::boosting
