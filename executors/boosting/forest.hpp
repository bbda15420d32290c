#pragma once

#include "objective.hpp"

namespace muster::boosting {

/// All that the server knows of a model in training. It is the controller's durable state.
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

  Payload save() const;
  static Forest load(const Payload& saved);
};

/// Puts a task to all of a forest's sites.
class Sites {
 public:
  /// Throws Error if one has left the job.
  Sites(Round& round, const Forest& forest, const Objective& objective, bool secure);
  /// For a site that grows a forest alone, and answers each task itself.
  using Answer = std::function<Payload(const std::string& task, Payload data)>;
  Sites(Answer answer, const Forest& forest, const Objective& objective)
      : answer_(std::move(answer)), forest_(forest), objective_(objective) {}

  /// `expected` gives the dtype and the number of values of tensors that each result must have.
  using Expected = std::map<std::string, std::pair<DType, std::size_t>>;
  std::vector<Result> ask(const std::string& task, Payload data, const Expected& expected) const;
  /// The same for the first task, which sites may sit out.
  std::vector<Result> ask_first(const std::string& task, const Expected& expected) const;
  void warn(const std::string& sentence) const {
    if (round_ != nullptr) round_->warn(sentence);
  }
  /// The same as ask(), for a task that builds on the forest's trees, which a site that is behind then gets with it.
  /// Masked histograms come as one result, their sum.
  std::vector<Result> ask_on_trees(const std::string& task, Payload data, const Expected& expected) const;

 private:
  std::vector<Result> ask(const Names& sites, const std::string& task, Payload data, const Expected& expected,
                          bool may_be_behind) const;
  Outcome broadcast(const Names& sites, const std::string& task, Payload data, const Expected& expected,
                    bool may_be_behind) const;
  bool masks(const std::string& task) const { return secure_ && task == "boost.histograms"; }

  /// One or the other.
  Round* round_ = nullptr;
  Answer answer_;
  const Forest& forest_;
  const Objective& objective_;
  bool secure_ = false;
};

/// Adds the trees to the forest and at its sites, and returns the sites' scores with them.
std::vector<Result> add_trees(Forest& forest, const Sites& sites, const std::vector<Tree>& trees);

}  // namespace muster::boosting
