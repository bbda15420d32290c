#pragma once

// A tally's histograms of scores, as bytes. Most bins hold a sample or two, so a bin takes about three.

#include <muster/payload.hpp>

namespace muster {

inline constexpr std::int32_t max_bin = 8192;

struct ScoreRow {
  std::size_t label = 0;
  std::int32_t bin = 0;
  double negatives = 0;
  double positives = 0;
};

/// The rows are in order of label and bin.
Tensor encode_scores(const std::vector<ScoreRow>& rows);
/// Throws Error if the result has none, or malformed ones.
std::vector<ScoreRow> decode_scores(const Payload& result);
/// Merges each 64 bins, if the result has any. That moves an AUC by about 1e-4.
void coarsen_scores(Payload& result);

}  // namespace muster
