#pragma once

// A scorecard's sums, as a site makes them, as they travel, and as they are held to a floor.

#include <optional>

#include <muster/scorecard.hpp>

#include "core/learning/score_table.hpp"

namespace muster {

/// The key of a task's metadata that asks for a scorecard.
inline constexpr const char* threshold_key = "threshold";

/// Of all rows, or of one subgroup's.
struct GroupSums {
  /// The rows whose prediction lies in one tenth of the range from 0 to 1.
  struct Tenth {
    double rows = 0;
    double events = 0;
    double predicted = 0;
  };

  /// Which of the job's subgroups it belongs to, from 1. 0 for all rows.
  std::size_t column = 0;
  bool withheld = false;
  /// By whether a row has the event, and then by whether it is predicted to.
  std::array<std::array<double, 2>, 2> cells{};
  double squared_errors = 0;
  std::array<Tenth, 10> calibration{};
  /// Of the event. Those of several sites may overlap.
  std::vector<ScoreRow> scores;
  Correction correction{};
  /// The standard error of the AUC from before bins were merged. NaN if they are not, or are of several sites.
  double auc_error = std::numeric_limits<double>::quiet_NaN();

  double with_event(bool event) const { return cells.at(event ? 1 : 0)[0] + cells.at(event ? 1 : 0)[1]; }
  double rows() const { return with_event(false) + with_event(true); }
  void merge(const GroupSums& other);
};

/// All rows come first. Then each column has a group for each category, and one for the rows that have none.
using Card = std::vector<GroupSums>;
Card empty_card(const std::vector<Subgroups>& subgroups);
/// As in "sex=F", in the same order.
std::vector<std::string> group_names(const std::vector<Subgroups>& subgroups);

void add_card(Payload& result, const Card& card);
/// Nothing if the result has none. Throws Error if it is malformed.
std::optional<Card> card_in(const Payload& result);
/// In the result's card, merges tenths that have fewer than `floor` rows, and withholds each subgroup that has some,
/// but fewer than that, with or without the event. Others join those, until the total gives none of them away.
/// merge_small_bins does the rest.
void hold_card_to_floor(Payload& result, std::size_t floor);

/// The form that masks can hide: whole numbers, in a place for each bin of each group.
Tensor dense_card(const Card& card);
bool has_dense_card(const Payload& result);
/// From the sum of such tensors, held to the floor. Throws Error unless it has the groups of `empty`.
Card card_of_sum(const Payload& sum, Card empty, std::size_t floor);

}  // namespace muster
