#pragma once

#include "objective.hpp"

namespace muster::boosting {

/// All that the server knows of a model in training.
struct Forest {
  /// The settings that its base scores, gradients and best score rest on, which later rounds must keep.
  std::string settings;
  /// Those that the first round found, and that did not sit it out. Every later one needs all of them, and no other.
  Names sites;
  Names columns;
  Edges edges;
  std::vector<float> base_scores;
  std::vector<Tree> trees;
  /// The largest gradient and hessian of any row under those trees, each rounded down to a power of two.
  std::vector<float> largest;
  /// By `val`, from 0, with its metric there. -1 if there is none.
  std::int64_t best_iteration = -1;
  double best_score = 0;
};

}  // namespace muster::boosting
