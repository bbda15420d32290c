#pragma once

#include "forest.hpp"
#include "importance.hpp"

namespace muster::boosting {

/// Keeps a job's forest and its files from round to round, at a cost that does not grow with the trees so far: a round
/// appends only its own. A later controller, like a clone, finds the same forest.
class ForestStore {
 public:
  /// As it was committed. Its `settings` are empty before the first round.
  Forest& load(Round& round);
  /// Saves what load() has returned, with model.json and importance.csv.
  void save(Round& round, const Objective& objective, bool stops_early);

 private:
  Forest forest_;
  /// How many of its trees have been appended. The importance is of those.
  std::size_t appended_ = 0;
  Importance importance_;
};

}  // namespace muster::boosting
