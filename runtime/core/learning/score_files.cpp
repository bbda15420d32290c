#include "core/learning/score_files.hpp"

#include <fmt/format.h>

#include <muster/text.hpp>

namespace muster {
namespace {

struct ScoreTables {
  void add_figures(const std::string& start, const std::vector<Figure>& figures) {
    for (const Figure& figure : figures) metrics += start + figure.cells() + "\n";
  }

  void add_group(const std::string& start, const GroupSums& group) {
    if (group.rows() == 0 && !group.withheld) return;
    add_figures(start, figures_of(group));
    const std::vector<RocPoint> points = roc_of(group);
    // A curve needs no more than some hundred points.
    for (double drawn = -2; const RocPoint& point : points) {
      if (point.sensitivity - point.specificity < drawn + 0.004 && &point != &points.back()) continue;
      drawn = point.sensitivity - point.specificity;
      roc += fmt::format("{}{},{},{},{}\n", start, csv_cell(point.threshold), csv_cell(point.sensitivity),
                         csv_cell(point.specificity), csv_cell(point.ppv));
    }
    for (const auto& [rows, events, predicted] : group.calibration)
      if (const Figure observed = wilson("", events, rows); rows > 0)
        calibration += fmt::format("{}{},{},{},{},{}\n", start, csv_cell(rows), csv_cell(predicted / rows),
                                   csv_cell(observed.value), csv_cell(observed.low), csv_cell(observed.high));
  }

  std::string metrics = "site,subgroup,metric,value,conf_low,conf_high\n";
  std::string roc = "site,subgroup,threshold,sensitivity,specificity,ppv\n";
  std::string calibration = "site,subgroup,rows,predicted,observed,conf_low,conf_high\n";
};

}  // namespace

Cards::Cards(const Outcome& outcome, const std::vector<Subgroups>& subgroups, bool masked)
    : groups(group_names(subgroups)), pooled(empty_card(subgroups)) {
  for (const Result& result : outcome.results) floor = std::max(floor, result.min_count);
  for (const Result& result : outcome.results) {
    try {
      if (masked) {
        pooled = card_of_sum(result.payload, pooled, floor);
        return;
      }
      auto card = card_in(result.payload);
      if (!card) continue;
      if (card->size() != pooled.size()) throw Error("its scorecard has other subgroups than the job");
      for (std::size_t place = 0; place < pooled.size(); ++place) {
        pooled[place].merge((*card)[place]);
        pooled[place].withheld = (pooled[place].withheld || (*card)[place].withheld) && pooled[place].rows() == 0;
      }
      by_site[result.site] = std::move(*card);
    } catch (const Error& error) {
      throw RoundFailed(
          fmt::format("the scores of {} are unusable: {}", masked ? "the sites" : result.site, error.what()));
    }
  }
}

void save_score_tables(Round& round, const std::string& folder, const Cards& cards,
                       const std::vector<Result>& results) {
  ScoreTables tables;
  const auto add_groups = [&](const std::string& site, const Card& card) {
    for (std::size_t place = 0; place < card.size(); ++place)
      tables.add_group(fmt::format("{},{},", csv_cell(site), csv_cell(cards.groups[place])), card[place]);
  };
  if (cards.empty())
    tables.add_figures("(pooled),(all),", figures_of(results));
  else
    add_groups("(pooled)", cards.pooled);
  for (const Result& result : results)
    if (cards.by_site.contains(result.site))
      add_groups(result.site, cards.by_site.at(result.site));
    else if (!result.payload.metrics.empty())
      tables.add_figures(csv_cell(result.site) + ",(all),", figures_of({result}));
  round.save_file(folder + "/metrics.csv", Bytes::copy_of(tables.metrics));
  round.save_file(folder + "/roc.csv", Bytes::copy_of(tables.roc));
  round.save_file(folder + "/calibration.csv", Bytes::copy_of(tables.calibration));
}

}  // namespace muster
