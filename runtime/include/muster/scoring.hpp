#pragma once

// The server's half of a scorecard: it has a finished model scored, and saves the figures with their intervals.

#include <muster/controller.hpp>
#include <muster/options.hpp>
#include <muster/scorecard.hpp>

namespace muster {

/// The round's sites with its external ones, in order of name.
std::vector<std::string> all_sites(const Round& round);
/// Those of the `named` sites that are in the round, each once and in order. It warns of the others.
std::vector<std::string> those_in(Round& round, const std::vector<std::string>& named);

/// One split, as some sites score it.
struct ScoredPart {
  /// Its files go into scores/NAME.
  std::string name;
  std::string split;
  std::vector<std::string> sites;
};

/// How a controller has its model scored once it is trained.
struct Examination {
  /// One for the split `val` comes first.
  std::vector<ScoredPart> parts;
  /// Asks a site to score the model. Its `split` is set for each part.
  Task scoring;
  /// The split that has chosen that model among the rounds'. Empty if it is the last round's.
  std::string chosen_by;
  /// With `takes_long`, no window of the controller's may cut a site off.
  std::function<Outcome(Task task, const std::vector<std::string>& sites, bool takes_long)> ask;
  std::function<void(const ScoredPart& part, const std::vector<Result>& results)> on_scores;

  /// For `baselines: [local]`: asks a site to train a model of its own, and to score it.
  std::optional<Task> training_alone;
  /// Asks for that model, which a site may keep to itself. Unset if no model may travel.
  std::optional<Task> fetching_own;
};

/// The options `threshold` and `subgroups`, and what follows from them.
class Scoring {
 public:
  explicit Scoring(Options& options);
  /// Reads a controller's `baselines`, and returns whether it lists `local`.
  static bool read_baselines(Options& controller);

  /// Whether the job gives either option.
  bool is_asked_for() const { return given_ || chooses_threshold_ || !subgroups_.empty(); }
  /// Whether the threshold is to be chosen on `val`.
  bool chooses_threshold() const { return chooses_threshold_; }
  double given_threshold() const { return given_.value_or(0.5); }
  std::vector<std::string> columns() const;
  /// With the categories of the job's `data`, where the option lists none. Throws InputError.
  std::vector<Subgroups> subgroups(const DataSpec& data) const;

  /// The task, asking for a scorecard of the split at this threshold.
  static Task asking(Task task, const std::string& split, double threshold);
  /// The threshold with the highest sum of sensitivity and specificity. If the results show none, it warns and gives
  /// 0.5. Here and below, the outcome of a masked task has been unmasked.
  double choose_threshold(Round& round, const Outcome& val, bool masked) const;

  struct About {
    ScoredPart part;
    double threshold = 0.5;
    std::string chosen_by;
    bool masked = false;
    /// Whether baselines.csv has these rows' scores too.
    bool has_baselines = false;
  };
  /// Saves the folder scores/NAME, and returns the pooled figures.
  Metrics publish(Round& round, const About& about, const Outcome& outcome) const;
  /// Scores and publishes each part, and compares the sites' own models with the job's if there are to be any.
  void conclude(Round& round, const Examination& examination) const;

 private:
  std::optional<double> given_;
  bool chooses_threshold_ = false;
  std::vector<Subgroups> subgroups_;
};

/// A controller that asks for scorecards. A site takes the subgroups from here, and so from the signed job.
class ScoresModels {
 public:
  virtual ~ScoresModels();
  virtual const Scoring& scoring() const = 0;
};

}  // namespace muster
