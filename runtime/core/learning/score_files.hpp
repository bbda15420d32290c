#pragma once

#include <muster/scoring.hpp>

#include "core/learning/card_figures.hpp"

namespace muster {

/// The scorecards of one outcome.
struct Cards {
  /// Throws RoundFailed, naming the site, for a card that does not fit the subgroups.
  Cards(const Outcome& outcome, const std::vector<Subgroups>& subgroups, bool masked);
  bool empty() const { return pooled.front().rows() == 0; }

  std::vector<std::string> groups;
  /// A subgroup that every site has withheld is withheld here too.
  Card pooled;
  /// Empty under masks.
  std::map<std::string, Card> by_site;
  /// Under masks, the highest of the sites' floors.
  std::size_t floor = 1;
};

/// Saves metrics.csv, roc.csv and calibration.csv in `folder`. Without cards, the last two have no rows.
void save_score_tables(Round& round, const std::string& folder, const Cards& cards, const std::vector<Result>& results);

}  // namespace muster
