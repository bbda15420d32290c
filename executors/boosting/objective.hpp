#pragma once

#include "protocol.hpp"

namespace muster::boosting {

/// One split's labels. No weights means 1 for each row.
struct Labels {
  std::vector<float> values;
  std::vector<float> weights;

  float weight(std::size_t row) const { return weights.empty() ? 1 : weights[row]; }
  /// How many rows weigh anything.
  std::size_t counted() const { return values.size() - std::ranges::count(weights, 0.0F); }
};

struct Slope {
  float gradient;
  float hessian;
};

/// XGBoost's losses. Margins, predictions and slopes are by output and then by row.
struct Objective {
  enum class Kind { squared_error, logistic, softmax, poisson };
  /// In the order of Kind.
  static Names names() { return {"reg:squarederror", "binary:logistic", "multi:softprob", "count:poisson"}; }
  /// Throws Error for an unknown name.
  static Kind kind_of(const std::string& name);

  Kind kind = Kind::squared_error;
  /// Trees in a round.
  std::size_t outputs = 1;
  double positive_weight = 1;
  double max_delta_step = 0;

  bool operator==(const Objective&) const = default;

  bool classifies() const { return kind == Kind::logistic || kind == Kind::softmax; }
  /// Throws DataError for a label that it cannot take.
  void check(const Labels& labels, const Split& split) const;
  /// What base_scores needs, which adds up over sites.
  std::vector<double> label_sums(const Labels& labels) const;
  std::vector<float> base_scores(std::span<const double> sums) const;
  float margin_of(float base_score) const;

  void predict(std::span<const float> margins, std::span<float> predictions) const;
  void slopes(std::span<const float> predictions, const Labels& labels, std::span<Slope> out) const;
};

}  // namespace muster::boosting
