#include "describe/table.hpp"

#include <map>

namespace muster::analysis {
namespace {

std::int64_t sum_of(std::int64_t one, std::int64_t other) {
  return one == withheld || other == withheld ? withheld : one + other;
}

/// Where fewer than `floor` of a group's cells are missing, the middle of that range stands in for their count.
double guessed_weight(std::int64_t rows, std::int64_t floor) {
  return static_cast<double>(rows) - (static_cast<double>(floor) / 2);
}

/// One bin for each point.
Bins by_point(const Bins& bins) {
  std::map<std::int64_t, std::int64_t> counts;
  for (const Bin& bin : bins) counts[bin.first] += bin.count;
  Bins sorted;
  for (const auto& [point, count] : counts) sorted.push_back({point, point, count});
  return sorted;
}

/// With all of their digits, a mean and a deviation would fit only one count of values. In these steps, which are
/// coarser than one value's part in them, they fit any.
void blur(Figures& figures) {
  if (figures.squares == 0) return;
  const double step = std::exp2(std::ceil(std::log2(2 * figures.deviation() / figures.weight)));
  figures.mean = std::round(figures.mean / step) * step;
  figures.squares = std::pow(std::round(figures.deviation() / step) * step, 2) * (figures.weight - 1);
}

void drop_statistics(Figures& figures) {
  figures = {.counts = figures.counts, .is_partial = figures.counts.front() != 0};
}

void withhold_number(Figures& figures, std::int64_t rows, std::int64_t floor, bool merges_bins) {
  const std::int64_t present = figures.counts.front();
  const std::int64_t missing = figures.counts.back();
  figures.counts = without_small_cells(figures.counts, floor);
  figures.bins = by_point(figures.bins);
  // Where all but a few values are the same, as in a column of 0 and 1, the mean would count those few.
  const std::int64_t commonest = figures.bins.empty() ? 0 : std::ranges::max(figures.bins, {}, &Bin::count).count;
  const bool is_nearly_constant =
      floor > 1 && figures.squares > 0 && present - commonest < floor && 2 * commonest >= present;
  // In a group of fewer than twice the floor, that there is a mean would narrow a withheld count down.
  if (present < floor || is_nearly_constant || (figures.counts.front() == withheld && rows < 2 * floor))
    return drop_statistics(figures);
  if (merges_bins) figures.bins = merged(figures.bins, floor, ValueGrid::size);
  if (figures.counts.front() != withheld) return;
  figures.has_guess = true;
  figures.squares *= (guessed_weight(rows, floor) - 1) / (figures.weight - 1);
  figures.weight = guessed_weight(rows, floor);
  blur(figures);
  if (!merges_bins) return;
  // The bins would add up to the count, so the last one's is withheld too, and it is made large enough to hide in.
  Bins& bins = figures.bins;
  for (; bins.size() > 1 && bins.back().count + missing < 2 * floor; bins.pop_back())
    bins[bins.size() - 2] = {bins[bins.size() - 2].first, bins.back().last,
                             bins[bins.size() - 2].count + bins.back().count};
  bins.back().count = withheld;
}

void withhold_all(Group& group) {
  group.rows = withheld;
  for (Figures& figures : group.columns)
    figures = {.counts = Counts(figures.counts.size(), withheld), .is_partial = true};
}

}  // namespace

void Figures::add(const Figures& other) {
  std::ranges::transform(counts, other.counts, counts.begin(), sum_of);
  bins.insert(bins.end(), other.bins.begin(), other.bins.end());
  has_guess = has_guess || other.has_guess;
  is_partial = is_partial || other.is_partial;
  if (other.weight == 0) return;
  const double gap = other.mean - mean;
  const double share = other.weight / (weight + other.weight);
  squares += other.squares + (gap * gap * weight * share);
  mean += gap * share;
  weight += other.weight;
}

void Group::add(const Group& other) {
  rows = sum_of(rows, other.rows);
  for (std::size_t column = 0; column < columns.size(); ++column) columns[column].add(other.columns[column]);
}

GroupTable::GroupTable(const Layout& layout) {
  Group empty;
  for (const Names& levels : layout.levels) {
    empty.columns.push_back({.counts = Counts(std::max<std::size_t>(levels.size(), 1) + 1)});
    is_numeric.push_back(levels.empty());
  }
  groups.assign(layout.groups.size() + 1, empty);
}

void GroupTable::withhold(std::int64_t floor, bool merges_bins) {
  Counts sizes;
  for (const Group& group : std::span(groups).first(groups.size() - 1)) sizes.push_back(group.rows);
  sizes = without_small_cells(sizes, floor);
  for (std::size_t place = 0; place < sizes.size(); ++place) {
    if (sizes[place] != withheld) continue;
    groups.back().add(groups[place]);
    withhold_all(groups[place]);
  }
  for (Group& group : groups) {
    for (std::size_t column = 0; column < is_numeric.size() && group.rows > 0; ++column) {
      if (is_numeric[column])
        withhold_number(group.columns[column], group.rows, floor, merges_bins);
      else
        group.columns[column].counts = without_small_cells(group.columns[column].counts, floor);
    }
  }
}

Group GroupTable::total() const {
  Group all = groups.back();
  for (const Group& group : std::span(groups).first(groups.size() - 1))
    if (group.rows != withheld) all.add(group);
  return all;
}

Counts GroupTable::counts() const {
  Counts all;
  for (const Group& group : groups) {
    all.push_back(group.rows);
    for (const Figures& figures : group.columns) all.insert(all.end(), figures.counts.begin(), figures.counts.end());
  }
  return all;
}

void GroupTable::set_counts(const Counts& counts) {
  auto next = counts.begin();
  for (Group& group : groups) {
    group.rows = *next++;
    for (Figures& figures : group.columns)
      for (std::int64_t& count : figures.counts) count = *next++;
  }
}

std::vector<Figures*> GroupTable::numbers() {
  std::vector<Figures*> all;
  for (Group& group : groups)
    for (std::size_t column = 0; column < is_numeric.size(); ++column)
      if (is_numeric[column]) all.push_back(&group.columns[column]);
  return all;
}

void GroupTable::write(Payload& result) {
  std::vector<double> moments;
  std::vector<Bins> bins;
  for (const Figures* figures : numbers()) {
    moments.insert(moments.end(), {figures->weight, figures->mean, figures->squares});
    bins.push_back(figures->bins);
  }
  result.tensors = {counts_tensor("cells", counts()), Tensor::of("moments", moments)};
  add_bins(result, bins);
}

void GroupTable::read(const Result& result) {
  set_counts(counts_in(result, "cells", counts().size()));
  const std::vector<Figures*> all = numbers();
  const std::vector<double> moments = reals_in(result, "moments", 3 * all.size());
  if (!std::ranges::all_of(moments, [](double value) { return std::abs(value) < 1e200; }))
    throw SitesDeclined(result.site + " has values too large to describe");
  std::vector<Bins> bins = bins_in(result, all.size(), ValueGrid::size);
  for (std::size_t place = 0; place < all.size(); ++place) {
    Figures& figures = *all[place];
    figures = {figures.counts, std::clamp(moments[3 * place], 0.0, 1e15), moments[(3 * place) + 1],
               moments[(3 * place) + 2], std::move(bins[place])};
    figures.has_guess = figures.weight > 0 && figures.counts.front() == withheld;
    figures.is_partial = figures.weight == 0 && figures.counts.front() != 0;
    std::int64_t rest = std::llround(figures.weight);
    for (Bin& bin : figures.bins)
      rest -= bin.count = bin.count == withheld ? std::max<std::int64_t>(rest, 1) : bin.count;
  }
}

}  // namespace muster::analysis
