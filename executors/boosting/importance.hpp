#pragma once

#include "protocol.hpp"

namespace muster::boosting {

/// What each feature has done for some trees. XGBoost calls these figures `weight`, `total_gain` and `total_cover`.
class Importance {
 public:
  void add(const Tree& tree);
  /// importance.csv: the features that any split uses, from the highest gain down.
  std::string csv(const Names& features) const;

 private:
  struct Totals {
    std::int64_t splits = 0;
    double gain = 0;
    double cover = 0;
  };
  std::map<std::int32_t, Totals> by_feature_;
};

}  // namespace muster::boosting
