#pragma once

#include "params.hpp"
#include "sites.hpp"

namespace muster::boosting {

/// Before the first tree, settles the forest's columns, base scores and bins with its sites. Throws Error, naming the
/// site, if one lacks a column.
void agree(Forest& forest, Sites& sites, const Params& params, const Objective& objective, const DataSpec& data);

}  // namespace muster::boosting
