#pragma once

#include "describe/table.hpp"
#include "findings.hpp"

namespace muster::analysis {

/// A table as the result shows it: its groups, and then all of them together.
struct ShownTable {
  std::string site;
  std::vector<Group> groups;
};

/// Adds summary.csv and histograms.csv. `grids` has one for each column.
void add_summary(Findings& findings, const Layout& layout, const std::vector<ValueGrid>& grids,
                 const std::vector<ShownTable>& tables, std::int64_t floor);
/// Adds table1.csv, and shows it.
void add_table1(Findings& findings, const Layout& layout, const std::vector<ValueGrid>& grids,
                const ShownTable& pooled);

/// As R's `quantile` by default, of the values as the grid has rounded them. NaN if there are none.
std::array<double, 3> quartiles_of(const Figures& figures, const ValueGrid& grid);
/// The cells that are not missing, which percentages are of. It is withheld if the missing ones are.
inline std::int64_t present_in(const Group& group, const Figures& figures) {
  return group.rows == withheld || figures.counts.back() == withheld ? withheld : group.rows - figures.counts.back();
}
inline double percent_of(std::int64_t count, std::int64_t whole) {
  return count == withheld || whole <= 0 ? NAN : 100 * static_cast<double>(count) / static_cast<double>(whole);
}

}  // namespace muster::analysis
