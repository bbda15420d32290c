#pragma once

// A site's half of a scorecard: the counts and sums behind the figures that a paper reports of a model with two
// classes. The second class is the event. muster/scoring.hpp has the server's half.

#include <functional>
#include <string>
#include <vector>

#include <muster/context.hpp>

namespace muster {

/// The task that asks for a scorecard in a form that masks can hide. Its result is a ReleaseKind::sum.
inline constexpr const char* masked_scorecard_task = "evaluate.sums";

inline ReleaseKind release_of_scores(const std::string& task) {
  return task == masked_scorecard_task ? ReleaseKind::sum : ReleaseKind::evaluation;
}

inline std::string split_to_score(const Payload& task_data) {
  return task_data.meta.contains("split") ? get<std::string>(task_data.meta, "split") : "test";
}

/// A column by whose categories the rows are scored apart.
struct Subgroups {
  std::string column;
  std::vector<std::string> levels;
};

/// What a model has made of one split's rows.
struct Predictions {
  /// For each row, the place of its category among the `levels`, or NaN if it has none.
  using Categories = std::function<std::vector<double>(const Subgroups& by)>;

  /// 0 for a regression.
  std::size_t classes = 0;
  /// Probabilities as [rows, classes], or a regression's values. A row with NaN is not scored.
  std::vector<double> values;
  /// A class below 0 is not scored.
  std::vector<float> labels;
  /// Empty if each row weighs 1.
  std::vector<float> weights;
  Categories categories;

  /// Takes `classes` and `values` from a Model's outputs: [rows, classes] before any softmax, or [rows, 1].
  void take_outputs(const Tensor& outputs);
};

/// The categories of the rows of a table's split. The context must outlast the function.
Predictions::Categories categories_in(Context& context, const std::string& dataset, const std::string& split);

/// Whether the task asks for a scorecard.
bool asks_for_scorecard(const Context& context);
/// The evaluation `result` with the scorecard that its task asks for, if any. Each row that weighs anything counts
/// once. The site's way out holds the scorecard to its floor.
Payload with_scorecard(Payload result, const Predictions& predictions, Context& context);
/// A whole evaluation: the Tally of the predictions, with that scorecard.
Payload score_predictions(const Predictions& predictions, Context& context);

}  // namespace muster
