#include <list>
#include <ranges>

#include <fmt/format.h>

#include <muster/text.hpp>

#include "report/report.hpp"

namespace muster::cli {
namespace {

constexpr std::size_t most_points = 400;

Series curve_of(const std::string& group, const ResultTable& history, const std::string& metric) {
  Series all{group};
  for (const auto& line : history.lines())
    if (line.text("site").starts_with('(') && std::isfinite(line.number(metric)))
      all.points.push_back({line.number("round"), line.number(metric)});
  Series drawn{group};
  for (std::size_t place = 0; place < all.points.size(); ++place)
    if ((all.points.size() - 1 - place) % ((all.points.size() / most_points) + 1) == 0)
      drawn.points.push_back(all.points[place]);
  return drawn;
}

/// Of the model that stands for the job, by group.
nlohmann::json final_metrics(const nlohmann::json& summary) {
  const std::string split = summary.value("use_best", "");
  if (split.empty()) return summary.at("metrics");
  const nlohmann::json& best = summary.at("best").at(split);
  nlohmann::json groups = best.value("other_splits", nlohmann::json::object());
  groups[split] = best.at("metrics");
  return groups;
}

Grid final_table(const ResultFolder& result) {
  const nlohmann::json groups = final_metrics(result.summary);
  std::map<std::string, int> counts;
  for (const auto& [group, own] : groups.items())
    for (const auto& [metric, value] : own.items()) counts[metric] += value.is_number() ? 1 : 0;
  std::vector<std::string> metrics =
      leading_metrics({std::views::keys(counts).begin(), std::views::keys(counts).end()}, 100);
  std::ranges::stable_sort(metrics, std::greater(), [&](const std::string& metric) { return counts.at(metric); });
  metrics.resize(std::min<std::size_t>(metrics.size(), 5));
  Grid grid{{"Rows"}};
  std::ranges::transform(metrics, std::back_inserter(grid.front()), title_of);
  for (const std::string& group : result.histories) {
    if (!groups.contains(group)) continue;
    auto& row = grid.emplace_back(1, group);
    for (const std::string& metric : metrics) {
      const nlohmann::json value = groups[group].value(metric, nlohmann::json());
      row.push_back(shown_number(value.is_number() ? value.get<double>() : NAN, 3));
    }
  }
  return grid;
}

std::vector<std::string> doubts_of(const nlohmann::json& summary) {
  std::vector<std::string> doubts;
  if (const std::string split = summary.value("use_best", ""); !split.empty())
    doubts.push_back(
        fmt::format("The rows of {0} have also chosen this model among the rounds', so its figures on {0} are likely "
                    "to be too good.",
                    split));
  else if (!summary.at("best").empty())
    doubts.emplace_back(
        "The result folder also has each split's best model. That split's rows have chosen it, so its figures there "
        "are likely to be too good.");
  std::vector<std::string> groups = summary.value("averaged", std::vector<std::string>());
  // A mean of losses is the loss of all rows.
  std::erase_if(groups, [&](const std::string& group) {
    return summary.at("metrics").at(group).size() == summary["metrics"][group].count("loss");
  });
  if (!groups.empty())
    doubts.push_back(
        fmt::format("The figures of {} are means of the sites' own, which for an AUC or an F1 differ from those of the "
                    "pooled rows.",
                    list_names(groups)));
  return doubts;
}

void add_importance(Document& document, const ResultFolder& result) {
  constexpr std::size_t most_features = 20;
  const ResultTable table(result.folder / "importance.csv");
  Forest chart{.quantity = "Share of the gain, %", .neutral = 0, .decimals = 1};
  for (const auto& line : table.lines() | std::views::take(most_features))
    chart.rows.push_back({line.text("feature"), 100 * line.number("share")});
  if (chart.rows.empty()) return;
  document.chart("The features whose splits have lowered the training loss the most.", chart);
  document.notes({"A large share shows that the model uses a feature, not that the feature causes the outcome."});
}

}  // namespace

void add_training(Document& document, const ResultFolder& result) {
  std::list<std::pair<std::string, ResultTable>> histories;
  std::vector<std::string> metrics;
  for (const std::string& group : result.histories) {
    const Grid& grid = histories.emplace_back(group, result.folder / "history" / (group + ".csv")).second.grid();
    // The first three columns are the round, the site and the samples.
    for (std::size_t column = 3; !grid.empty() && column < grid.front().size(); ++column)
      if (std::ranges::count(metrics, grid.front()[column]) == 0) metrics.push_back(grid.front()[column]);
  }
  const auto has_rounds = [](const auto& history) { return history.second.texts("round").size() > 1; };
  if (metrics.empty() || (!result.scores.empty() && std::ranges::none_of(histories, has_rounds)))
    return add_importance(document, result);
  document.heading(2, "Training");

  const std::string chooser = result.summary.value("use_best", "");
  document.table(chooser.empty() ? "The latest metrics, over all sites."
                                 : fmt::format("The metrics of the best model by {}, from round {}.", chooser,
                                               result.summary["best"][chooser].at("round").dump()),
                 final_table(result));
  // A metric with no curve is passed over.
  int charts = 0;
  for (const std::string& metric : leading_metrics(metrics, 100)) {
    LineChart chart{.x_title = "Round", .y_title = title_of(metric)};
    for (const auto& [group, history] : histories)
      if (chart.series.size() < most_series) chart.series.push_back(curve_of(group, history, metric));
    if (std::ranges::any_of(chart.series, [](const Series& curve) { return curve.points.size() > 1; }) && ++charts <= 4)
      document.chart(title_of(metric) + " by round.", chart);
  }
  document.notes(doubts_of(result.summary));
  add_importance(document, result);
}

}  // namespace muster::cli
