#include <span>

#include <fmt/format.h>

#include <muster/text.hpp>

#include "report/report.hpp"

namespace muster::cli {
namespace {

/// By site, with NaN for a count that is withheld.
using RowCounts = std::map<std::string, std::vector<double>>;

Grid grid_of(std::vector<std::string> headings, const RowCounts& counts) {
  std::vector<double> totals(headings.size() - 1);
  Grid grid{std::move(headings)};
  const auto add = [&](const std::string& name, const std::vector<double>& numbers) {
    auto& row = grid.emplace_back(1, name);
    for (const double number : numbers) row.push_back(std::isnan(number) ? "withheld" : fmt::format("{:.0f}", number));
  };
  for (const auto& [site, numbers] : counts) {
    add(site, numbers);
    std::ranges::transform(totals, numbers, totals.begin(), std::plus());
  }
  if (counts.size() > 1) add("All sites", totals);
  return grid;
}

Grid flow_of(const ResultPart& analysis) {
  RowCounts counts;
  for (const auto& [site, own] : analysis.about.at("sites").items()) {
    std::vector<double>& row = counts[site] = {0};
    for (const char* key : {"excluded", "held_out", "dropped", "used"}) {
      row.push_back(own.contains(key) && own[key].is_number() ? own[key].get<double>() : NAN);
      row.front() += row.back();
    }
  }
  return grid_of({"Site", "Read", "Excluded", "In other splits", "Missing a value", "Used"}, counts);
}

/// As each site has last said.
Grid rows_by_group(const ResultFolder& result) {
  std::map<std::string, std::map<std::string, double>> by_site;
  std::vector<std::string> headings{"Site"};
  const auto note = [&](const std::string& group, const std::string& site, double rows) {
    // That is the weight of a script which states none.
    if (rows == 1) return;
    if (std::ranges::count(std::span(headings).subspan(1), group) == 0) headings.push_back(group);
    by_site[site][group] = rows;
  };
  for (const std::string& group : result.histories)
    for (const ResultTable history(result.folder / "history" / (group + ".csv")); const auto& line : history.lines())
      if (!line.text("site").starts_with('(') && line.number("samples") > 0)
        note(group, line.text("site"), line.number("samples"));
  for (const ResultPart& part : result.scores)
    for (const auto& [site, own] : part.about.at("sites").items()) note(part.name, site, own.at("rows"));
  RowCounts counts;
  for (auto& [site, rows] : by_site)
    for (const std::string& group : std::span(headings).subspan(1)) counts[site].push_back(rows[group]);
  return grid_of(headings, counts);
}

}  // namespace

void add_flow(Document& document, const ResultFolder& result) {
  const Grid for_model = rows_by_group(result);
  if (result.analyses.empty() && for_model.size() < 2) return;
  document.heading(2, "Rows");
  // Analyses that have used the same rows share a table.
  std::vector<std::pair<Grid, std::vector<std::string>>> flows;
  for (const ResultPart& analysis : result.analyses) {
    const Grid grid = flow_of(analysis);
    const auto same = std::ranges::find(flows, grid, [](const auto& flow) { return flow.first; });
    (same != flows.end() ? *same : flows.emplace_back(grid, std::vector<std::string>()))
        .second.push_back(analysis.name);
  }
  for (const auto& [grid, names] : flows)
    document.supplementary_table(fmt::format("The flow of rows for {}.", list_names(names, 100)), grid);
  if (!flows.empty())
    document.paragraph(
        "Excluded rows do not meet the site's condition for the study. A count is withheld if it is under the site's "
        "floor (min_count), or if the site shares no metrics, and so is each total that would give it away.");
  document.supplementary_table(
      "The rows behind each site's metrics. For a script that sends no scores, that is the weight which it states.",
      for_model);
  if (flows.empty())
    document.paragraph(
        "Sites count the rows that they have read and excluded only for an analysis, such as a Table 1, and this job "
        "has none.");
}

}  // namespace muster::cli
