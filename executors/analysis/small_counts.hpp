#pragma once

// The rules that keep small counts out of what a site sends, and under masks out of the result. `floor` is min_count.

#include "sums/sums.hpp"

namespace muster::analysis {

inline bool is_small(std::int64_t count, std::int64_t floor) { return count > 0 && count < floor; }

/// Cells whose total is known, with the small ones withheld. The next smallest join them until they have `floor` rows
/// together, so that the total gives none away. They then read as one category, "other".
Counts without_small_cells(Counts cells, std::int64_t floor);

/// The rows whose values lie from `first` to `last` on some grid.
struct Bin {
  std::int64_t first = 0;
  std::int64_t last = 0;
  std::int64_t count = 0;
};
using Bins = std::vector<Bin>;

/// The bins that are not empty, from a count for each point of a grid.
Bins bins_of(std::span<const std::int64_t> counts);
/// Merges neighbours until each has `floor` rows, and gives none if there are fewer in all. A merged bin is widened to
/// round points, from 0 to `size` less one, so that its edges are no one's value.
Bins merged(const Bins& bins, std::int64_t floor, std::int64_t size);
/// Adds each bin's rows to the grid, spread evenly over its range.
void spread(const Bins& bins, std::vector<double>& grid);
/// Whole counts whose running totals are those of `masses`, rounded.
Counts rounded(std::span<const double> masses);

/// Lists of bins, as the tensors "bins" and "counts/bins".
void add_bins(Payload& payload, const std::vector<Bins>& lists);
/// Throws RoundFailed unless they are `count` lists on a grid of this size.
std::vector<Bins> bins_in(const Result& result, std::size_t count, std::int64_t size);

}  // namespace muster::analysis
