#include <numeric>

#include <fmt/format.h>

#include "describe/table_files.hpp"

namespace muster::analysis {
namespace {

std::string rounded_cell(double value) { return std::isfinite(value) ? fmt::format("{:.15g}", value) : ""; }

void add_summary_rows(Grid& file, const Names& start, const Group& group, const Figures& figures, const Names& levels,
                      const ValueGrid& grid) {
  const std::string missing = count_cell(figures.counts.back());
  for (std::size_t level = 0; level < levels.size(); ++level) {
    const std::int64_t count = figures.counts[level];
    Names& row = file.emplace_back(start);
    row.insert(row.end(), {levels[level], count_cell(count), missing,
                           number_cell(percent_of(count, present_in(group, figures))), "", "", "", "", ""});
  }
  if (!levels.empty()) return;
  Names& row = file.emplace_back(start);
  row.insert(row.end(), {"", count_cell(figures.counts.front()), missing, "",
                         number_cell(figures.weight > 0 ? figures.mean : NAN), number_cell(figures.deviation())});
  for (const double quartile : quartiles_of(figures, grid)) row.push_back(rounded_cell(quartile));
}

/// About half a deviation: 1, 2 or 5 times a power of ten.
double bar_width(double deviation) {
  const double unit = std::pow(10, std::floor(std::log10(deviation / 2)));
  return unit * (deviation / 2 >= 5 * unit ? 5 : deviation / 2 >= 2 * unit ? 2 : 1);
}

void add_bars(Grid& file, const Names& start, const Figures& figures, const ValueGrid& grid, double width,
              std::int64_t floor) {
  std::vector<double> points;
  spread(figures.bins, points);
  // The first bar is a round one, some way below the grid's least point.
  const double origin = 64 * std::floor(grid.value_of(0) / width / 64);
  const auto bar_of = [&](std::int64_t point) {
    return static_cast<std::size_t>(std::clamp(std::floor((grid.value_of(point) / width) + 1e-9) - origin, 0.0, 1e5));
  };
  std::vector<double> bars(bar_of(ValueGrid::size - 1) + 64);
  for (std::int64_t point = 0; point < std::ssize(points); ++point)
    if (points[point] > 0) bars[bar_of(point)] += points[point];
  for (const auto& [first, last, count] : merged(bins_of(rounded(bars)), floor, std::ssize(bars))) {
    Names& row = file.emplace_back(start);
    row.insert(row.end(), {rounded_cell((origin + static_cast<double>(first)) * width),
                           rounded_cell((origin + static_cast<double>(last + 1)) * width), count_cell(count)});
  }
}

}  // namespace

std::array<double, 3> quartiles_of(const Figures& figures, const ValueGrid& grid) {
  std::vector<double> totals;
  spread(figures.bins, totals);
  std::partial_sum(totals.begin(), totals.end(), totals.begin());
  if (totals.empty() || figures.weight == 0) return {NAN, NAN, NAN};
  const auto ranked = [&](double rank) {
    return grid.value_of(std::ranges::lower_bound(totals, rank + 0.5 - 1e-6) - totals.begin());
  };
  std::array<double, 3> quartiles{0.25, 0.5, 0.75};
  for (double& quartile : quartiles) {
    const double rank = quartile * (std::round(totals.back()) - 1);
    quartile = figures.squares == 0
                   ? figures.mean
                   : std::lerp(ranked(std::floor(rank)), ranked(std::ceil(rank)), rank - std::floor(rank));
  }
  return quartiles;
}

void add_summary(Findings& findings, const Layout& layout, const std::vector<ValueGrid>& grids,
                 const std::vector<ShownTable>& tables, std::int64_t floor) {
  Grid summary{{"site", "group", "column", "level", "n", "missing", "percent", "mean", "sd", "q1", "median", "q3"}};
  Grid histograms{{"site", "group", "column", "from", "to", "n"}};
  for (const auto& [site, groups] : tables) {
    for (std::size_t place = layout.by.empty() ? 1 : 0; place < groups.size(); ++place) {
      const bool is_total = place + 1 == groups.size();
      for (std::size_t column = 0; column < layout.columns.size(); ++column) {
        const Names start{site, is_total ? "(all)" : layout.groups[place], layout.columns[column]};
        const Figures& figures = groups[place].columns[column];
        add_summary_rows(summary, start, groups[place], figures, layout.levels[column], grids[column]);
        // Beside its groups' histograms, that of the total would show the differences between merged bars.
        const double deviation = tables.front().groups.back().columns[column].deviation();
        if (figures.weight > 0 && figures.counts.front() != withheld && deviation > 0 &&
            (!is_total || layout.by.empty() || floor == 1))
          add_bars(histograms, start, figures, grids[column], bar_width(deviation), floor);
      }
    }
  }
  findings.add_csv("summary.csv", summary);
  findings.add_csv("histograms.csv", histograms);
}

}  // namespace muster::analysis
