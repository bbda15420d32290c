#include <Eigen/QR>
#include <fmt/format.h>

#include "describe/table_files.hpp"

namespace muster::analysis {
namespace {

constexpr const char* withheld_cell = "withheld";

/// Yang and Dalton's for categories, which for two of them is the usual one for proportions.
double difference_between(const Group& one, const Group& other, std::size_t column, bool is_numeric) {
  const Figures& first = one.columns[column];
  const Figures& second = other.columns[column];
  if (is_numeric)
    return std::abs(first.mean - second.mean) /
           std::sqrt((std::pow(first.deviation(), 2) + std::pow(second.deviation(), 2)) / 2);
  const auto size = std::ssize(first.counts) - 1;
  Eigen::VectorXd gap = Eigen::VectorXd::Zero(size);
  Eigen::MatrixXd variance = Eigen::MatrixXd::Zero(size, size);
  for (const Group* group : {&one, &other}) {
    const Figures& figures = group->columns[column];
    Eigen::VectorXd shares(size);
    for (Eigen::Index level = 0; level < size; ++level)
      shares[level] = percent_of(figures.counts[level], present_in(*group, figures)) / 100;
    gap = shares - gap;
    variance += (Eigen::MatrixXd(shares.asDiagonal()) - (shares * shares.transpose())) / 2;
  }
  if (!gap.allFinite()) return NAN;
  Eigen::ColPivHouseholderQR<Eigen::MatrixXd> solver;
  solver.setThreshold(1e-12).compute(variance);
  const Eigen::VectorXd scaled = variance.isZero() ? Eigen::VectorXd::Zero(size) : Eigen::VectorXd(solver.solve(gap));
  // Groups that share no category are infinitely far apart.
  return (variance * scaled - gap).norm() > 1e-9 ? NAN : std::sqrt(std::max(gap.dot(scaled), 0.0));
}

/// The standardised difference, as the mean over all pairs of groups that have rows.
double mean_difference(std::span<const Group> groups, std::size_t column, bool is_numeric) {
  double total = 0;
  double pairs = 0;
  for (std::size_t one = 0; one < groups.size(); ++one) {
    for (std::size_t other = 0; other < one; ++other) {
      if (groups[one].rows == 0 || groups[other].rows == 0) continue;
      total += difference_between(groups[one], groups[other], column, is_numeric);
      ++pairs;
    }
  }
  return total / pairs;
}

std::string count_text(std::int64_t count, std::int64_t whole) {
  const double percent = percent_of(count, whole);
  return count == withheld     ? withheld_cell
         : std::isnan(percent) ? std::to_string(count)
                               : fmt::format("{} ({:.1f})", count, percent);
}

/// A spreadsheet would take "-1.2 (0.3)" for a formula, and takes it for text after a space.
std::string statistic_text(const Figures& figures, const std::string& text) {
  if (figures.weight == 0) return figures.is_partial ? withheld_cell : "";
  return (text.starts_with('-') ? " " : "") + text + (figures.has_guess ? " *" : "");
}

}  // namespace

void add_table1(Findings& findings, const Layout& layout, const std::vector<ValueGrid>& grids,
                const ShownTable& pooled) {
  const auto groups = std::span(pooled.groups).first(layout.by.empty() ? 0 : layout.groups.size());
  Grid table;
  const auto add_row = [&](const std::string& title, const auto& text_of, double difference = NAN) {
    Names& row = table.emplace_back(Names{title, text_of(pooled.groups.back())});
    std::ranges::transform(groups, std::back_inserter(row), text_of);
    if (!groups.empty()) row.push_back(std::isfinite(difference) ? fmt::format("{:.3f}", difference) : "");
  };
  table.push_back({"Characteristic", "Overall"});
  for (std::size_t group = 0; group < groups.size(); ++group)
    table[0].push_back(layout.by + "=" + layout.groups[group]);
  if (!groups.empty()) table[0].emplace_back("SMD");
  add_row("n", [](const Group& group) { return count_text(group.rows, 0); });
  for (std::size_t column = 0; column < layout.columns.size(); ++column) {
    const std::string& name = layout.columns[column];
    const Names& levels = layout.levels[column];
    const Figures& overall = pooled.groups.back().columns[column];
    const double difference = mean_difference(groups, column, levels.empty());
    if (!groups.empty()) findings.fit["smd"][name] = difference;
    if (levels.empty()) {
      const int digits =
          overall.deviation() > 0
              ? static_cast<int>(std::clamp(2 - std::floor(std::log10(5 * overall.deviation())), 1.0, 12.0))
              : 2;
      add_row(
          name + ", mean (SD)",
          [&](const Group& group) {
            const Figures& own = group.columns[column];
            return statistic_text(own,
                                  fmt::format("{:.{}f} ({})", own.mean, digits,
                                              own.weight > 1 ? fmt::format("{:.{}f}", own.deviation(), digits) : "NA"));
          },
          difference);
      add_row(name + ", median [Q1, Q3]", [&](const Group& group) {
        const auto [low, median, high] = quartiles_of(group.columns[column], grids[column]);
        return statistic_text(group.columns[column],
                              fmt::format("{1:.{0}f} [{2:.{0}f}, {3:.{0}f}]", digits, median, low, high));
      });
    } else {
      add_row(name + ", n (%)", [](const Group&) { return std::string(); }, difference);
    }
    // Some spreadsheets trim the indent, so what begins like a formula gets its column's name before it.
    for (std::size_t level = 0; level < levels.size(); ++level)
      add_row((levels[level].find_first_of("=+-@") == 0 ? name + ": " : "  ") + levels[level], [&](const Group& group) {
        return count_text(group.columns[column].counts[level], present_in(group, group.columns[column]));
      });
    if (overall.counts.back() != 0)
      add_row("  missing", [&](const Group& group) { return count_text(group.columns[column].counts.back(), 0); });
  }
  findings.add_csv("table1.csv", table);
  findings.show(table);
}

}  // namespace muster::analysis
