#pragma once

#include <cmath>

#include "updates.hpp"

namespace muster::aggregators {

/// The indices of `values` from the lowest to the highest, with ties in order of index.
std::vector<std::size_t> ranking(std::span<const double> values);
/// Makes each update that is not finite count as zero, and scales the others down to a norm of at most `limit`.
void clip(Updates& updates, double limit = HUGE_VAL);

/// What the robust rules share: `f`, the steps that come `before`, and what they record of each site.
class RobustRule : public Aggregator {
 public:
  Payload aggregate(const Payload& model, const std::vector<Result>& results, Context& context) final;
  bool accepts_non_finite() const final { return true; }
  bool takes_wide_model() const final { return true; }
  std::size_t min_results() const final;
  std::size_t bears(std::size_t sites) const final;

 protected:
  /// The rule takes at least `per_f` * f + `more` updates.
  struct Needs {
    std::size_t per_f;
    std::size_t more;
    bool requires_f = true;
  };
  RobustRule(Options& options, Needs needs);

  /// It may leave an entry for each update in `notes`, for rounds.jsonl.
  virtual Payload combine(Updates& updates, std::vector<Metadata>& notes, Context& context) const = 0;
  std::size_t f() const { return f_; }

 private:
  struct Step {
    std::string type;
    std::size_t size = 1;
    double norm = 0;
  };

  Needs needs_;
  std::size_t f_;
  std::vector<Step> steps_;
};

void add_average(Registry& registry);
void add_robust_rules(Registry& registry);

}  // namespace muster::aggregators
