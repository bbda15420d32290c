#pragma once

#include <array>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <muster/component.hpp>

namespace muster {

/// The counts and sums behind an evaluation's metrics. They add up over sites, so that pooled metrics are those of the
/// pooled predictions. An undefined metric is NaN, and null in JSON. No `weights` means 1 for each sample.
class Tally {
 public:
  /// Above this, AUC is left undefined.
  static constexpr std::size_t max_ranked_classes = 256;

  void add_loss(double sum, double weight);
  /// Labels below 0 do not count.
  void add_classes(std::size_t classes, std::span<const std::int64_t> predicted, std::span<const std::int64_t> labels,
                   std::span<const float> weights = {});
  /// The same from [samples, classes] probabilities, which also give AUC.
  void add_probabilities(std::span<const double> probabilities, std::span<const std::int64_t> labels,
                         std::span<const float> weights = {});
  /// For samples that may each have several classes, or none. Both are [samples, classes], with labels of 1 or 0, or
  /// below 0 where they do not count. A class is predicted from a probability of 0.5 up.
  void add_findings(std::size_t classes, std::span<const double> probabilities, std::span<const float> labels,
                    std::span<const float> weights = {});
  /// Several targets of one sample count as so many samples.
  void add_values(std::span<const float> predicted, std::span<const float> targets,
                  std::span<const float> weights = {});

  /// Throws Error if the two have different classes.
  void merge(const Tally& other);
  Metrics metrics() const;
  /// For each class: precision, recall, f1, iou, auc, auprc and support. Where sites have merged the bins of their
  /// scores, `auc_bound` is the most by which `auc` can differ from that of the unmerged scores.
  std::vector<Metrics> by_class() const;

  /// A result that holds this tally as tensors, and its metrics.
  Payload result(std::int64_t samples) const;
  /// Nothing if the result has no tally. Throws Error if it has a malformed one.
  static std::optional<Tally> of(const Payload& result);
  /// Over the results that have samples. Nothing unless all of those have a tally.
  static std::optional<Tally> pool(const std::vector<Result>& results);

 private:
  /// By the first and the last bin of a range of scores: the weight of its negatives and of its positives, and its
  /// rows.
  using Histogram = std::map<std::pair<std::int32_t, std::int32_t>, std::array<double, 3>>;
  struct Class {
    double hits = 0;
    double predicted = 0;
    double actual = 0;
    Histogram scores;
    /// What the sites' exact figures add to the sums that their merged bins give. See Ranking in score_table.hpp.
    std::array<double, 4> correction{};
  };
  struct Errors {
    double weight = 0;
    double squared = 0;
    double absolute = 0;
    /// Of the targets: their mean, and the sum of their squared distances from it.
    double mean = 0;
    double spread = 0;

    void merge(const Errors& other);
  };

  void expect_classes(std::size_t count);

  double loss_ = 0;
  double loss_weight_ = 0;
  std::vector<Class> classes_;
  Errors errors_;
  /// After add_findings: the weight of the labels that were predicted rightly, and of all.
  std::optional<std::array<double, 2>> findings_;
};

/// Each metric over all results: from their tallies where they have them, and otherwise the mean over the results that
/// have it, weighted by their sample counts.
Metrics pool_metrics(const std::vector<Result>& results);

/// The metrics that a tally can give, each with whether higher is better.
const std::map<std::string, bool>& known_metrics();

}  // namespace muster
