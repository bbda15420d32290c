#pragma once

#include <muster/controller.hpp>

#include "criterion.hpp"

namespace muster::controllers {

/// How one model did on one split by one criterion, over all sites that answered and at each of them. Higher is better.
class Standing {
 public:
  Standing() = default;
  Standing(const Criterion& criterion, const Metrics& pooled, const std::vector<Result>& results);
  /// From what save() has put into a piece of saved state.
  explicit Standing(const Metrics& saved);
  void save(Metrics& into) const;

  bool defined() const;
  /// By how much this model beats another: NaN if its own score is undefined, and nothing if no site has scored both.
  ///
  /// Pooled scores are compared if the same sites made them, and otherwise the scores of the sites that made both.
  /// Under a robust `rule`, as many sites as may be hostile are left out at each end, and the rest count alike.
  std::optional<double> gain_over(const Standing& other, const Aggregator* rule) const;
  bool same_as(const Standing& other) const;

 private:
  struct AtSite {
    double score = 0;
    double rows = 0;
  };

  double pooled_ = std::numeric_limits<double>::quiet_NaN();
  std::map<std::string, AtSite> sites_;
};

}  // namespace muster::controllers
