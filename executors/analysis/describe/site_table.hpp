#pragma once

#include "analysis.hpp"
#include "describe/table.hpp"

namespace muster::analysis {

/// A site's half of `describe`. Its tasks may have the tensors `grids`, with a centre and a finest step for each
/// column, and under masks `means`, with one for each of GroupTable::numbers.
///
/// Without masks it sends its table, with small counts withheld. Under masks it sends its true cells, the `sums` of the
/// distances from those means and of their squares, and with the grids the rows at each of their points.
std::unique_ptr<SiteHalf> describe_half(Layout layout, const SiteSetup& setup);

}  // namespace muster::analysis
