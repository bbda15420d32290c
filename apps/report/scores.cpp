// The sections on how well the finished model does, and on how the sites' own models compare.

#include <span>

#include <fmt/format.h>

#include <muster/text.hpp>

#include "report/report.hpp"

namespace muster::cli {
namespace {

constexpr const char* pooled_site = "(pooled)";
constexpr const char* whole_group = "(all)";

/// A site and a subgroup, or a model and a site.
using Place = std::pair<std::string, std::string>;
using NamedPlaces = std::vector<std::pair<std::string, Place>>;

/// A table's lines by two of its columns.
class LinesByPlace {
 public:
  LinesByPlace(const std::filesystem::path& file, const char* first, const char* second) : table(file) {
    for (const auto& line : table.lines()) lines_[{line.text(first), line.text(second)}].push_back(line);
  }
  LinesByPlace(const LinesByPlace&) = delete;
  LinesByPlace& operator=(const LinesByPlace&) = delete;

  std::span<const ResultTable::Line> at(const Place& place) const {
    return lines_.contains(place) ? std::span(lines_.at(place)) : std::span<const ResultTable::Line>();
  }
  ForestRow figure(const Place& place, const std::string& metric, std::string label = {}, std::size_t mark = 0) const {
    for (const auto& line : at(place))
      if (line.text("metric") == metric)
        return {std::move(label), line.number("value"), line.number("conf_low"), line.number("conf_high"), mark};
    return {.label = std::move(label), .mark = mark};
  }
  std::string shown(const Place& place, const std::string& metric) const {
    const ForestRow row = figure(place, metric);
    if (metric == "rows" || metric == "events")
      return std::isnan(row.value) ? (metric == "rows" ? "withheld" : "–") : fmt::format("{:.0f}", row.value);
    return shown_interval(row.value, row.low, row.high, 3);
  }

  const ResultTable table;

 private:
  std::map<Place, std::vector<ResultTable::Line>> lines_;
};

Grid grid_of(const LinesByPlace& metrics, const std::string& corner, const NamedPlaces& places,
             const std::vector<std::string>& names) {
  Grid grid{{corner}};
  for (const std::string& name : names) grid.front().push_back(title_of(name));
  for (const auto& [label, place] : places) {
    auto& row = grid.emplace_back(1, label);
    for (const std::string& name : names) row.push_back(metrics.shown(place, name));
  }
  return grid;
}

bool is_external(const ResultPart& part, const std::string& site) {
  return part.about.at("sites").contains(site) && part.about["sites"][site].value("external", false);
}

/// Empty unless the part's rows have also shaped what is scored on them.
std::vector<std::string> doubts_about(const ResultPart& part) {
  const std::string split = part.about.at("split");
  const bool all_external =
      std::ranges::all_of(part.about.at("sites"), [](const auto& site) { return site.value("external", false); });
  std::vector<std::string> doubts;
  if (all_external) return doubts;
  if (split == "train")
    doubts.emplace_back(
        "These rows are of the split train. If the model was trained on them, the figures are too good.");
  if (part.about.value("model_chosen_by", "") == split)
    doubts.emplace_back(
        "These rows have also chosen the model, by early stopping, so the figures are likely to be too good.");
  if (part.about.value("threshold_chosen_by", "") == split)
    doubts.emplace_back("These rows have also chosen the threshold, so the figures at it are likely to be too good.");
  return doubts;
}

class ScoreSection {
 public:
  ScoreSection(Document& document, const ResultPart& part)
      : document_(document),
        part_(part),
        metrics_(part.folder / "metrics.csv", "site", "subgroup"),
        roc_(part.folder / "roc.csv", "site", "subgroup"),
        calibration_(part.folder / "calibration.csv", "site", "subgroup") {}

  void add() const {
    const bool has_cards = part_.about.contains("threshold");
    const std::string event = part_.about.value("event", "");
    const std::string chooser = part_.about.value("model_chosen_by", "");
    document_.heading(2, "The model's scores: " + part_.name);
    document_.paragraph(fmt::format(
        "{} on the split {} of {}.{}{}", chooser.empty() ? "The final model" : "The best model by " + chooser,
        part_.about.at("split").get<std::string>(), plural(part_.about.at("sites").size(), "site"),
        event.empty() ? "" : fmt::format(" The event is the class “{}”.", event),
        part_.about.value("masked", false) ? " Under masks there are no figures by site." : ""));
    document_.notes(cautions());
    NamedPlaces sites;
    for (const std::string& site : metrics_.table.texts("site"))
      sites.push_back({site == pooled_site ? "All sites" : site + (is_external(part_, site) ? " (external)" : ""),
                       {site, whole_group}});
    if (sites.size() == 2) sites.erase(sites.begin());
    if (has_cards) {
      add_figures("site", sites);
      add_subgroups();
    } else {
      std::vector<std::string> names = leading_metrics(metrics_.table.texts("metric"), 5);
      if (!metrics_.table.lines("metric", "rows").empty()) names.insert(names.begin(), "rows");
      document_.table("Metrics by site, with any 95% intervals.", grid_of(metrics_, "Site", sites, names),
                      metrics_.table.csv());
    }
  }

 private:
  /// What to know before reading the figures. The sentences on subgroups stand with those.
  std::vector<std::string> cautions() const {
    std::vector<std::string> notes = doubts_about(part_);
    std::ranges::remove_copy_if(part_.about.value("notes", std::vector<std::string>()), std::back_inserter(notes),
                                is_on_subgroups);
    if (const double bound = metrics_.figure({pooled_site, whole_group}, "auc_bound").value;
        part_.about.value("merged", false))
      notes.push_back(
          "Neighbouring scores were merged so that none is one patient's, which makes the curves coarser." +
          (bound > 0
               ? fmt::format(" The pooled AUC and its interval are estimates, and the AUC is off by at most {:.2g}.",
                             bound)
               : ""));
    std::vector<std::string> lopsided;
    for (const std::string& site : metrics_.table.texts("site")) {
      const double events = metrics_.figure({site, whole_group}, "events").value;
      if (constexpr double few = 10;
          std::min(events, metrics_.figure({site, whole_group}, "rows").value - events) < few)
        lopsided.push_back(site == pooled_site ? "all sites together" : site);
    }
    if (!lopsided.empty())
      notes.push_back(
          fmt::format("There are fewer than 10 rows with the event, or without it, at {}. An AUC and its interval say "
                      "little there, and such small counts may need the site's consent before they are published.",
                      list_names(lopsided, 20)));
    return notes;
  }

  static bool is_on_subgroups(const std::string& note) { return note.starts_with("The subgroup "); }

  /// Says so if some sites have withheld their part of it.
  std::string label_of(const std::string& group) const {
    std::size_t sites = 0;
    std::size_t withheld = 0;
    for (const auto& [site, own] : part_.about.at("sites").items()) {
      sites += metrics_.at({site, group}).empty() ? 0 : 1;
      withheld +=
          !metrics_.at({site, group}).empty() && std::isnan(metrics_.figure({site, group}, "rows").value) ? 1 : 0;
    }
    return withheld == 0 || withheld == sites ? group
                                              : fmt::format("{} (only {} of {} sites)", group, sites - withheld, sites);
  }

  void add_subgroups() const {
    NamedPlaces groups;
    for (const std::string& group : metrics_.table.texts("subgroup"))
      if (group != whole_group) groups.push_back({label_of(group), {pooled_site, group}});
    if (groups.empty()) return;
    document_.heading(3, "Subgroups");
    std::vector<std::string> notes = part_.about.value("notes", std::vector<std::string>());
    std::erase_if(notes, std::not_fn(is_on_subgroups));
    document_.notes(notes);
    add_figures("subgroup", groups);
  }

  void add_figures(const std::string& by, const NamedPlaces& places) const {
    const std::string corner = by == "site" ? "Site" : "Subgroup";
    document_.table(fmt::format("Discrimination and the Brier score by {}, with 95% intervals.", by),
                    grid_of(metrics_, corner, places, {"rows", "events", "auc", "auprc", "brier"}),
                    metrics_.table.csv());
    document_.table(fmt::format("At the threshold {:.3g}, by {}, with 95% intervals. PPV and NPV are the positive and "
                                "the negative predictive value.",
                                part_.about.at("threshold").get<double>(), by),
                    grid_of(metrics_, corner, places, {"sensitivity", "specificity", "ppv", "npv"}));
    Forest forest{.quantity = "AUC", .neutral = 0.5, .decimals = 3};
    for (const auto& [label, place] : places) forest.rows.push_back(metrics_.figure(place, "auc", label));
    if (places.size() > 1) document_.chart(fmt::format("The AUC by {}. The dashed line is chance.", by), forest);
    // Many sites are a grey cloud behind the pooled curve, and many subgroups take several charts.
    const std::size_t at_once = by == "site" ? places.size() : most_series;
    for (std::size_t first = 0; first < places.size(); first += at_once)
      add_curves(by, std::span(places).subspan(first, std::min(at_once, places.size() - first)));
  }

  void add_curves(const std::string& by, std::span<const NamedPlaces::value_type> places) const {
    LineChart roc{.x_title = "1 − specificity", .y_title = "Sensitivity", .of_shares = true, .has_diagonal = true};
    LineChart precision{.x_title = "Recall (sensitivity)", .y_title = "Precision (PPV)", .of_shares = true};
    LineChart calibration{.x_title = "Mean prediction",
                          .y_title = "Observed share",
                          .form = LineChart::Form::marks,
                          .of_shares = true,
                          .has_diagonal = true};
    for (const auto& [label, place] : places) {
      if (calibration_.at(place).empty()) continue;
      const bool is_first = place == places.front().second;
      const Series series{.name = places.size() > most_series && !is_first ? "Each site" : label,
                          .faint = places.size() > most_series && !is_first};
      for (LineChart* chart : {&roc, &precision, &calibration}) chart->series.push_back(series);
      for (const auto& line : roc_.at(place)) {
        roc.series.back().points.push_back({1 - line.number("specificity"), line.number("sensitivity")});
        precision.series.back().points.push_back({line.number("sensitivity"), line.number("ppv")});
      }
      for (const auto& line : calibration_.at(place))
        calibration.series.back().points.push_back(
            {line.number("predicted"), line.number("observed"),
             place.first == pooled_site || is_first ? line.number("conf_low") : NAN, line.number("conf_high")});
    }
    document_.chart(fmt::format("ROC curves by {}.", by), roc);
    document_.chart(fmt::format("Precision–recall curves by {}.", by), precision);
    document_.chart(
        fmt::format(
            "Calibration by {}, in tenths of the prediction. Bars are 95% intervals, and the diagonal is perfect.", by),
        calibration);
  }

  Document& document_;
  const ResultPart& part_;
  LinesByPlace metrics_;
  LinesByPlace roc_;
  LinesByPlace calibration_;
};

}  // namespace

void add_scores(Document& document, const ResultFolder& result) {
  for (const ResultPart& part : result.scores) ScoreSection(document, part).add();
}

void add_baselines(Document& document, const ResultFolder& result) {
  const LinesByPlace figures(result.folder / "baselines.csv", "model", "site");
  // A site's policy can keep some metrics back, so those that most sites have come first.
  std::vector<std::string> metrics = leading_metrics(figures.table.texts("metric"), 100);
  std::ranges::stable_sort(metrics, std::greater(),
                           [&](const std::string& metric) { return figures.table.lines("metric", metric).size(); });
  metrics.resize(std::min<std::size_t>(metrics.size(), 3));
  if (metrics.empty()) return;
  document.heading(2, "The federated model beside each site's own");
  document.paragraph(
      "Each site has also trained a model on its rows alone, with the same settings and for as many rounds. Both are "
      "scored on the same rows of that site. The intervals are each model's own, and not those of the difference.");
  if (const auto part = std::ranges::find_if(result.scores,
                                             [](const ResultPart& one) { return one.about.value("baselines", false); });
      part != result.scores.end()) {
    std::vector<std::string> doubts = doubts_about(*part);
    if (!part->about.value("model_chosen_by", "").empty())
      doubts.emplace_back(
          "The federated model is that of its best round, and a site's own that of the last, which favours the "
          "federated one.");
    document.notes(doubts);
  }
  Forest forest{.quantity = title_of(metrics.front()), .decimals = 3};
  NamedPlaces pairs;
  NamedPlaces travelled;
  for (const std::string& site : figures.table.texts("site")) {
    if (site == pooled_site) continue;
    pairs.push_back({site + ": federated", {"federated", site}});
    forest.rows.push_back(figures.figure({"federated", site}, metrics.front(), pairs.back().first));
    if (figures.at({site, site}).empty()) continue;
    pairs.push_back({"  its own model", {site, site}});
    forest.rows.push_back(figures.figure({site, site}, metrics.front(), "its own model", 1));
  }
  for (const std::string& model : figures.table.texts("model"))
    if (!figures.at({model, pooled_site}).empty()) travelled.push_back({model, {model, pooled_site}});
  std::vector<std::string> names = metrics;
  if (!figures.table.lines("metric", "rows").empty()) names.insert(names.begin(), "rows");
  document.table("At each site, the federated model and the site's own.",
                 grid_of(figures, "Site and model", pairs, names), figures.table.csv());
  document.chart("The federated model (squares) and each site's own (circles), on that site's rows.", forest);
  if (travelled.size() > 1)
    document.table("The models that may leave their sites, on the rows of all sites, any external ones among them.",
                   grid_of(figures, "Model", travelled, names));
}

}  // namespace muster::cli
