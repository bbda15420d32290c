#pragma once

#include "forest.hpp"
#include "params.hpp"

namespace muster::boosting {

/// Grows one round's trees from the sites' histograms, a level at a time.
std::vector<Tree> grow(const Forest& forest, const Sites& sites, const Params& params, std::uint64_t seed);

}  // namespace muster::boosting
