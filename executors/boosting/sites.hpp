#pragma once

#include "forest.hpp"
#include "trees/grower.hpp"

namespace muster::boosting {

/// Puts a task to all of a forest's sites.
class Sites {
 public:
  /// Throws Error if one has left the job.
  Sites(Round& round, const Forest& forest, const Objective& objective);
  /// For a site that grows a forest alone, and answers each task itself.
  using Answer = std::function<Payload(const std::string& task, Payload data)>;
  Sites(Answer answer, const Forest& forest, const Objective& objective)
      : answer_(std::move(answer)), forest_(forest), objective_(objective) {}

  /// Comes before any task for sums, and has masks hide those from then on, if the job wants that. Returns the sites
  /// that the forest must have.
  Names agree_on_masks();
  bool are_masked() const { return masked_; }

  /// `expected` gives the dtype and the number of values of tensors that each result must have. Masked results come as
  /// one, their sum.
  using Expected = std::map<std::string, std::pair<DType, std::size_t>>;
  std::vector<Result> ask(const std::string& task, Payload data, const Expected& expected) const;
  /// The same for the first task, which sites may sit out.
  std::vector<Result> ask_first(const std::string& task, const Expected& expected) const;
  void warn(const std::string& sentence) const {
    if (round_ != nullptr) round_->warn(sentence);
  }
  /// The same as ask(), for a task that builds on the forest's trees, which a site that is behind then gets with it.
  std::vector<Result> ask_on_trees(const std::string& task, Payload data, const Expected& expected) const;

 private:
  std::vector<Result> ask(const Names& sites, const std::string& task, Payload data, const Expected& expected,
                          bool may_be_behind) const;
  Outcome broadcast(const Names& sites, const std::string& task, Payload data, const Expected& expected,
                    bool may_be_behind) const;
  bool masks(const std::string& task) const { return masked_ && release_of(task) == ReleaseKind::sum; }

  /// One or the other.
  Round* round_ = nullptr;
  Answer answer_;
  const Forest& forest_;
  const Objective& objective_;
  bool masked_ = false;
};

/// Grows the next round's trees from the sites' histograms.
std::vector<Tree> grow_round(const Forest& forest, const Sites& sites, const GrowthRules& rules, std::uint64_t seed);

/// Adds the trees to the forest and at its sites, and returns the sites' scores with them.
std::vector<Result> add_trees(Forest& forest, const Sites& sites, const std::vector<Tree>& trees);

}  // namespace muster::boosting
