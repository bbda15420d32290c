#pragma once

#include <muster/scoring.hpp>

#include "forest.hpp"

namespace muster::boosting {

/// The controller's `evaluate` and `baselines`: how its finished trees are scored.
class FinalScores {
 public:
  FinalScores(Options& controller, bool masked);

  const Scoring& scoring() const { return scoring_; }
  /// Those that it adds to the controller's.
  Names tasks() const;
  /// Whether the job names the sites that score `test`, which then has no score before the end.
  bool names_testers() const { return !testers_.empty(); }

  struct Finished {
    const Forest& forest;
    const Objective& objective;
    std::string json;
    bool stopped_early;
    /// The sites that have sent scores of each split in the last round.
    Names with_val;
    Names with_test;
  };
  void run(Round& round, const Finished& model) const;

 private:
  FinalScores(Options& controller, Options& evaluate, bool masked);

  Scoring scoring_;
  Names testers_;
  bool baselines_;
  bool masked_;
};

}  // namespace muster::boosting
