#include "core/learning/card_figures.hpp"

#include <fmt/format.h>

#include <muster/metrics.hpp>
#include <muster/text.hpp>

namespace muster {
namespace {

constexpr double z95 = 1.959963984540054;

/// Each bin's rows without and with the event, from the lowest bin up.
struct SpreadScores {
  explicit SpreadScores(const std::vector<ScoreRow>& rows) {
    for (const ScoreRow& row : rows) {
      const double width = row.last - row.first + 1;
      for (std::int32_t bin = row.first; bin <= row.last; ++bin) {
        without[bin + max_bin] += row.negatives / width;
        with[bin + max_bin] += row.positives / width;
      }
      is_foot[row.first + max_bin] = true;
      negatives += row.negatives;
      positives += row.positives;
    }
  }

  std::vector<double> without = std::vector<double>((2 * max_bin) + 1);
  std::vector<double> with = without;
  std::vector<bool> is_foot = std::vector<bool>(without.size());
  double negatives = 0;
  double positives = 0;
};

}  // namespace

// A row's placement is the share of the other class that it is rightly ordered against. The AUC is their mean in
// either class, and its variance the sum of the two means' variances.
double delong_error(const std::vector<ScoreRow>& rows) {
  const SpreadScores scores(rows);
  double auc = 0;
  double squares_with = 0;
  double squares_without = 0;
  double negatives_below = 0;
  double positives_above = scores.positives;
  for (std::size_t bin = 0; bin < scores.with.size(); ++bin) {
    const double of_positive = (negatives_below + (scores.without[bin] / 2)) / scores.negatives;
    const double of_negative = (positives_above - (scores.with[bin] / 2)) / scores.positives;
    auc += scores.with[bin] * of_positive / scores.positives;
    squares_with += scores.with[bin] * of_positive * of_positive;
    squares_without += scores.without[bin] * of_negative * of_negative;
    negatives_below += scores.without[bin];
    positives_above -= scores.with[bin];
  }
  const auto variance = [auc](double squares, double count) {
    return ratio(std::max((squares / count) - (auc * auc), 0.0), count - 1);
  };
  return std::sqrt(variance(squares_with, scores.positives) + variance(squares_without, scores.negatives));
}

std::string Figure::cells() const {
  return fmt::format("{},{},{},{}", csv_cell(metric), csv_cell(value), csv_cell(low), csv_cell(high));
}

Figure wilson(std::string metric, double part, double whole) {
  const double share = ratio(part, whole);
  const double pull = z95 * z95 / whole;
  const double centre = (share + (pull / 2)) / (1 + pull);
  const double reach = z95 * std::sqrt((share * (1 - share) / whole) + (pull / whole / 4)) / (1 + pull);
  return {std::move(metric), share, share == 0 ? 0 : centre - reach, share == 1 ? 1 : centre + reach};
}

std::vector<Figure> figures_of(const GroupSums& group) {
  Metrics areas = areas_of(group.scores, group.correction);
  const double auc = areas["auc"];
  const double reach = z95 * (std::isnan(group.auc_error) ? delong_error(group.scores) : group.auc_error);
  std::vector<Figure> figures{{"rows", group.rows()},
                              {"events", group.with_event(true)},
                              {"auc", auc, std::max(auc - reach, 0.0), std::min(auc + reach, 1.0)},
                              {"auprc", areas["auprc"]},
                              {"brier", ratio(group.squared_errors, group.rows())}};
  if (areas["auc_bound"] > 0) figures.push_back({"auc_bound", areas["auc_bound"]});
  const auto [true_negatives, false_positives] = group.cells[0];
  const auto [false_negatives, true_positives] = group.cells[1];
  for (const Figure& figure : {wilson("accuracy", true_positives + true_negatives, group.rows()),
                               wilson("sensitivity", true_positives, group.with_event(true)),
                               wilson("specificity", true_negatives, group.with_event(false)),
                               wilson("ppv", true_positives, true_positives + false_positives),
                               wilson("npv", true_negatives, true_negatives + false_negatives),
                               {"true_positives", true_positives},
                               {"false_positives", false_positives},
                               {"false_negatives", false_negatives},
                               {"true_negatives", true_negatives}})
    figures.emplace_back(figure).by_threshold = true;
  if (group.withheld)
    for (Figure& figure : figures) figure.value = figure.low = figure.high = NAN;
  return figures;
}

std::vector<Figure> figures_of(const std::vector<Result>& results) {
  GroupSums all;
  bool has_cards = !results.empty();
  double rows = 0;
  for (const Result& result : results) {
    const auto card = card_in(result.payload);
    if (card) all.merge(card->front());
    has_cards = has_cards && card;
    rows += static_cast<double>(result.payload.samples);
  }
  if (has_cards) return figures_of(all);
  // An accuracy is a share of rows unless rows have weights, or several labels each.
  double labels = 0;
  const auto tally = Tally::pool(results);
  for (const Metrics& one : tally.value_or(Tally()).by_class()) labels += one.at("support");
  // Without a tally, a count of samples is whatever a script has chosen as its weight.
  std::vector<Figure> figures;
  if (tally) figures.push_back({"rows", rows});
  for (const auto& [metric, value] : pool_metrics(results))
    figures.push_back(metric == "accuracy" && labels == rows ? wilson(metric, std::round(value * rows), rows)
                                                             : Figure{metric, value});
  return figures;
}

std::vector<RocPoint> roc_of(const GroupSums& group) {
  const SpreadScores scores(group.scores);
  if (scores.positives == 0 || scores.negatives == 0) return {};
  std::vector<RocPoint> points{{NAN, 0, 1, NAN}};
  double found = 0;
  double false_alarms = 0;
  for (std::int32_t bin = max_bin; bin >= -max_bin; --bin) {
    found += scores.with[bin + max_bin];
    false_alarms += scores.without[bin + max_bin];
    if (scores.is_foot[bin + max_bin])
      points.push_back({foot_of(bin), std::min(found / scores.positives, 1.0),
                        std::max(1 - (false_alarms / scores.negatives), 0.0), ratio(found, found + false_alarms)});
  }
  return points;
}

}  // namespace muster
