#include "small_counts.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

namespace muster::analysis {
namespace {

void absorb(Bin& bin, const Bin& next) {
  bin.last = next.last;
  bin.count += next.count;
}

/// The number with the most trailing zero bits from `low` to `high`.
std::int64_t roundest(std::uint64_t low, std::uint64_t high) {
  while (high > 0 && (high & (high - 1)) >= low) high &= high - 1;
  return static_cast<std::int64_t>(high);
}

}  // namespace

Counts without_small_cells(Counts cells, std::int64_t floor) {
  std::vector<std::size_t> order(cells.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t cell) { return cells[cell]; });
  std::int64_t hidden = 0;
  for (const std::size_t cell : order)
    if (is_small(cells[cell], floor) || is_small(hidden, floor)) hidden += std::exchange(cells[cell], withheld);
  // If each cell that is withheld had to be 1 for that total, one more must leave it open.
  const auto next = std::ranges::find_if(order, [&](std::size_t cell) { return cells[cell] > 0; });
  if (hidden > 0 && hidden == std::ranges::count(cells, withheld)) {
    if (next != order.end())
      cells[*next] = withheld;
    else
      std::ranges::fill(cells, withheld);
  }
  return cells;
}

Bins bins_of(std::span<const std::int64_t> counts) {
  Bins bins;
  for (std::int64_t point = 0; point < std::ssize(counts); ++point)
    if (counts[point] > 0) bins.push_back({point, point, counts[point]});
  return bins;
}

Bins merged(const Bins& bins, std::int64_t floor, std::int64_t size) {
  Bins groups;
  for (const Bin& bin : bins) {
    if (groups.empty() || groups.back().count >= floor)
      groups.push_back(bin);
    else
      absorb(groups.back(), bin);
  }
  if (!groups.empty() && groups.back().count < floor) {
    if (groups.size() > 1) absorb(groups[groups.size() - 2], groups.back());
    groups.pop_back();
  }
  for (std::int64_t begin = 0; Bin& group : groups) {
    const std::int64_t end = &group == &groups.back() ? size : roundest(group.last + 1, (&group)[1].first);
    if (group.first < group.last) {
      const auto step = static_cast<std::int64_t>(
          std::max<std::uint64_t>(std::bit_floor<std::uint64_t>(group.last - group.first) / 2, 2));
      group.first = std::max(begin, group.first / step * step);
      group.last = std::min(end, (group.last / step * step) + step) - 1;
    }
    begin = end;
  }
  return groups;
}

void spread(const Bins& bins, std::vector<double>& grid) {
  for (const auto& [first, last, count] : bins) {
    if (last >= std::ssize(grid)) grid.resize(last + 1);
    for (std::int64_t point = first; point <= last; ++point)
      grid[point] += static_cast<double>(count) / static_cast<double>(last - first + 1);
  }
}

Counts rounded(std::span<const double> masses) {
  Counts counts;
  double total = 0;
  // The nudge keeps a total such as 2.5 from going either way by its last bit.
  for (std::int64_t given = 0; const double mass : masses)
    given += counts.emplace_back(std::llround((total += mass) + 1e-6) - given);
  return counts;
}

void add_bins(Payload& payload, const std::vector<Bins>& lists) {
  Counts places;
  Counts counts;
  for (std::int64_t list = 0; list < std::ssize(lists); ++list) {
    for (const Bin& bin : lists[list]) {
      places.insert(places.end(), {list, bin.first, bin.last});
      counts.push_back(bin.count);
    }
  }
  payload.tensors.insert(payload.tensors.end(), {Tensor::of("bins", places), counts_tensor("bins", counts)});
}

std::vector<Bins> bins_in(const Result& result, std::size_t count, std::int64_t size) {
  const Counts counts = counts_in(result, "bins");
  const Counts places = integers_in(result, "bins", 3 * counts.size());
  std::vector<Bins> lists(count);
  for (std::size_t at = 0; at < counts.size(); ++at) {
    const auto list = static_cast<std::size_t>(places[3 * at]);
    const Bin bin{places[(3 * at) + 1], places[(3 * at) + 2], counts[at]};
    if (list >= count || bin.first <= (lists[list].empty() ? -1 : lists[list].back().last) || bin.last < bin.first ||
        bin.last >= size)
      throw RoundFailed(result.site + " has sent malformed bins");
    lists[list].push_back(bin);
  }
  return lists;
}

}  // namespace muster::analysis
