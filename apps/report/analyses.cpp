#include <fmt/format.h>

#include "report/report.hpp"

namespace muster::cli {
namespace {

std::string shown_p(double p) { return p < 0.001 ? "<0.001" : shown_number(p, 3); }

ForestRow row_of(std::string label, const ResultTable::Line& line, bool ratios, std::size_t mark = 0) {
  return {std::move(label), line.number(ratios ? "ratio" : "estimate"), line.number(ratios ? "ratio_low" : "conf_low"),
          line.number(ratios ? "ratio_high" : "conf_high"), mark};
}

void add_site_estimates(Document& document, const ResultPart& analysis, const Forest& pooled) {
  const ResultTable by_site(analysis.folder / "sites.csv");
  const ResultTable combined(analysis.folder / "meta_analysis.csv");
  for (const ForestRow& all_rows : by_site.lines().empty() ? std::vector<ForestRow>() : pooled.rows) {
    Forest forest = pooled;
    forest.rows.clear();
    for (const auto& line : by_site.lines("term", all_rows.label))
      forest.rows.push_back(row_of(line.text("site"), line, pooled.logarithmic));
    for (const auto& line : combined.lines("term", all_rows.label))
      forest.rows.push_back(row_of(fmt::format("Random effects (I² {}%)", shown_number(100 * line.number("i2"), 0)),
                                   line, pooled.logarithmic, 1));
    forest.rows.push_back({"All rows together", all_rows.value, all_rows.low, all_rows.high, 2});
    document.chart(fmt::format("Each site's own estimate for {}. A dash marks a site that has none.", all_rows.label),
                   forest);
  }
}

void add_coefficients(Document& document, const ResultPart& analysis) {
  const ResultTable table(analysis.folder / "coefficients.csv");
  if (table.lines().empty()) return;
  const bool ratios = table.has("ratio");
  const std::map<std::string, std::string> quantities{
      {"binomial", "Odds ratio"}, {"poisson", "Rate ratio"}, {"", "Hazard ratio"}};
  const std::string family = analysis.about.value("family", "");
  Forest forest{.quantity = ratios && quantities.contains(family) ? quantities.at(family) : "Coefficient",
                .neutral = ratios ? 1.0 : 0.0,
                .logarithmic = ratios};
  Grid grid{{"Term", forest.quantity + " (95% interval)", "p"}};
  for (const auto& line : table.lines()) {
    const ForestRow row = row_of(line.text("term"), line, ratios);
    grid.push_back({row.label, shown_interval(row.value, row.low, row.high, 2), shown_p(line.number("p_value"))});
    if (row.label != "(Intercept)") forest.rows.push_back(row);
  }
  const std::string events =
      analysis.about.contains("events") ? fmt::format(", with {} events", analysis.about["events"].dump()) : "";
  const std::string event = analysis.about.contains("event")
                                ? fmt::format(" The event is {}.", analysis.about["event"].get<std::string>())
                                : "";
  document.table(fmt::format("{}, in {} rows{}.{}", analysis.about.value("formula", ""),
                             analysis.about.at("rows").dump(), events, event),
                 grid, table.csv());
  document.chart(fmt::format("{}s of {}, with 95% intervals.", forest.quantity, analysis.name), forest);
  add_site_estimates(document, analysis, forest);
}

void add_survival(Document& document, const ResultPart& analysis) {
  const ResultTable table(analysis.folder / "curve.csv");
  const std::vector<std::string> groups = table.texts("group");
  for (std::size_t first = 0; first < groups.size(); first += most_series) {
    LineChart chart{.x_title = "Time",
                    .y_title = "Share without the event",
                    .form = LineChart::Form::steps,
                    .counts_title = "Number at risk"};
    for (std::size_t place = first; place < std::min(first + most_series, groups.size()); ++place) {
      Series& series = chart.series.emplace_back(groups[place], std::vector<Series::Point>{{0, 1}});
      for (const auto& line : table.lines("group", groups[place]))
        series.points.push_back(
            {line.number("time"), line.number("survival"), line.number("conf_low"), line.number("conf_high")});
    }
    chart.count_at = [&](std::size_t series, double time) -> std::string {
      for (const auto& line : table.lines("group", groups[first + series]))
        if (line.number("time") >= time) return line.text("at_risk");
      return "0";
    };
    const bool merged = analysis.about.value("min_count", 1) > 1;
    document.chart(
        fmt::format(
            "{}, with 95% bands.{}", analysis.about.value("formula", ""),
            merged
                ? " Where steps are merged to hide small counts, a number at risk is that at the merged step's start."
                : ""),
        chart);
  }
  Grid grid{{"Group", "Rows", "Events", "Median time (95% interval)"}};
  for (const std::string& group : groups) {
    const nlohmann::json& own = analysis.about.at("groups").at(group);
    const auto time = [&](const char* key) { return own.at(key).is_null() ? "not reached" : own[key].dump(); };
    grid.push_back({group, own.at("n").dump(), own.at("events").dump(),
                    own.at("median").is_null()
                        ? time("median")
                        : fmt::format("{} ({} to {})", time("median"), time("median_low"), time("median_high"))});
  }
  const nlohmann::json p =
      analysis.about.value("log_rank", nlohmann::json::object()).value("p_value", nlohmann::json());
  document.table(fmt::format("Survival by group.{} The file has each step of the curves.",
                             p.is_number() ? " Log-rank test: p " + shown_p(p) + "." : ""),
                 grid, table.csv());
}

}  // namespace

void add_analyses(Document& document, const ResultFolder& result) {
  // A paper's first table describes its rows.
  std::vector<ResultPart> analyses = result.analyses;
  std::ranges::stable_partition(analyses, [](const ResultPart& one) { return exists(one.folder / "table1.csv"); });
  for (const ResultPart& analysis : analyses) {
    document.heading(2, "Analysis: " + analysis.name);
    const ResultTable described(analysis.folder / "table1.csv");
    document.table("The characteristics of the rows.", described.grid(), described.csv());
    add_coefficients(document, analysis);
    add_survival(document, analysis);
    document.notes(analysis.about.value("notes", std::vector<std::string>()));
  }
}

}  // namespace muster::cli
