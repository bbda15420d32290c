#pragma once

// A tally's histograms of scores: as bytes, merged up to a site's floor, and turned into the sums behind an AUC.

#include <array>
#include <cstdint>
#include <limits>
#include <span>
#include <string_view>
#include <vector>

#include <muster/payload.hpp>

namespace muster {

inline constexpr std::int32_t max_bin = 8192;

inline double ratio(double part, double whole) {
  return whole > 0 ? part / whole : std::numeric_limits<double>::quiet_NaN();
}

/// Bins are 1/4096 wide in log-odds near even odds, where a young model's scores crowd, and 0.1% of them further out.
std::int32_t bin_of(double probability);
/// The least probability that is in the bin.
double foot_of(std::int32_t bin);

/// Begins the names of a tally's tensors.
inline constexpr std::string_view tally_prefix = "tally/";
/// For each class: its hits, the rows that were taken for it, and the rows that have it.
inline constexpr const char* class_counts_name = "tally/classes";
inline constexpr const char* scores_name = "tally/scores";
/// For each class, the `ordered` and `precisions` of its Ranking from before its bins were merged.
inline constexpr const char* exact_name = "tally/exact";
/// Only the tally of samples that may each have several classes has this one.
inline constexpr const char* findings_name = "tally/findings";

/// The samples whose score for the class `label` lies in the bins from `first` to `last`.
struct ScoreRow {
  std::size_t label = 0;
  std::int32_t first = 0;
  std::int32_t last = 0;
  double negatives = 0;
  double positives = 0;
  /// It differs from the sum of those two where samples have weights.
  double rows = 0;
};

/// The rows are in order of label and first bin. Most hold a sample or a few, so a row takes about five bytes.
Tensor encode_scores(const std::vector<ScoreRow>& rows);
/// Throws Error if they are malformed.
std::vector<ScoreRow> decode_scores(const Tensor& scores);
/// Throws Error if the result has none, or malformed ones.
std::vector<ScoreRow> decode_scores(const Payload& result);

/// Sums over the pairs of a positive and a negative sample, with each range's samples spread evenly over its bins.
struct Ranking {
  double negatives = 0;
  double positives = 0;
  /// The pairs in which the positive scores higher, with a tie as a half.
  double ordered = 0;
  /// The least and the most that `ordered` can be, wherever in its range each sample lies.
  double least = 0;
  double most = 0;
  /// The sum, over the positives, of the precision at their score.
  double precisions = 0;
};

/// The rows are of one class, and may overlap.
Ranking rank(std::span<const ScoreRow> rows);

/// What one site's exact figures add to the sums of its merged bins: to `ordered`, `least`, `most` and `precisions`.
using Correction = std::array<double, 4>;
Correction correction_of(std::span<const ScoreRow> merged, double exact_ordered, double exact_precisions);
/// `auc` and `auprc`, and `auc_bound` if any bins are merged. The correction is the sum of the sites'.
Metrics areas_of(std::span<const ScoreRow> rows, const Correction& correction);

/// In each tally that the result holds, merges neighbouring bins until each has `floor` rows. The edges of a merged bin
/// are round numbers, so that they are no sample's score.
void merge_small_bins(Payload& result, std::size_t floor);

/// Merges each 64 bins, if the result has any, to save bytes.
void coarsen_scores(Payload& result);

}  // namespace muster
