#pragma once

#include <deque>

#include "binned_split.hpp"
#include "params.hpp"

namespace muster::boosting {

/// Throws Error unless the task comes from a boosting controller.
const Params& params_of(const Context& context);

/// A site's part in growing one forest. All that it holds follows from the data and the model, so it saves nothing.
class Booster {
 public:
  explicit Booster(std::string dataset) : dataset_(std::move(dataset)) {}

  /// protocol.hpp lists the tasks.
  Payload answer(const std::string& task, const Payload& data, Context& context, const AbortSignal& abort);

 private:
  const SiteRows& source(const std::string& split, Context& context);
  void describe(Payload& result, Context& context);
  /// Each feature's values that are present, in order. There are none of a feature with fewer than the site's floor.
  const Features& sorted(const Payload& data, Context& context);
  void list_gaps(const Payload& data, Payload& result, Context& context);
  void rank(const Payload& data, Payload& result, Context& context);

  std::vector<Tree> trees_of(const Payload& data, const std::string& name) const;
  /// Returns whether the margins are those of the trees that the task builds on.
  bool catch_up(const Payload& data, Context& context, const AbortSignal& abort);
  /// Works out what follows from the margins.
  void refresh();
  void add_histograms(const Payload& data, Payload& result, Context& context);
  void evaluate(const Payload& data, Payload& result, std::size_t floor);

  std::string dataset_;
  const Params* params_ = nullptr;
  Objective objective_;
  std::map<std::string, SiteRows> sources_;
  Names sorted_columns_;
  Features sorted_;
  bool has_rare_feature_ = false;

  Edges edges_;
  /// `train` comes first.
  std::deque<BinnedSplit> splits_;
  /// A hash of the bins and base scores, and how many trees the margins hold.
  std::optional<std::pair<std::int64_t, std::int64_t>> built_on_;
  Slope largest_;
  /// The seed of the round that the slopes are in fixed point for.
  std::optional<std::int64_t> fixed_for_;
  std::vector<Sums> histograms_;
};

}  // namespace muster::boosting
