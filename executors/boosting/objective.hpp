#pragma once

#include "protocol.hpp"
#include "trees/row_math.hpp"

namespace muster::boosting {

/// One split's labels. No weights means 1 for each row.
struct Labels {
  std::vector<float> values;
  std::vector<float> weights;

  float weight(std::size_t row) const { return weights.empty() ? 1 : weights[row]; }
  std::vector<float> all_weights() const { return weights.empty() ? std::vector<float>(values.size(), 1) : weights; }
  /// Of the rows whose label is above 0, which for `cox` are the events.
  double weight_of_events() const;
  std::size_t events() const;
  /// How many rows weigh anything.
  std::size_t counted() const { return values.size() - std::ranges::count(weights, 0.0F); }
};

/// XGBoost's losses.
struct Objective {
  using Kind = Loss;
  /// In the order of Kind.
  static Names names() {
    return {"reg:squarederror", "binary:logistic", "multi:softprob", "count:poisson", "survival:cox"};
  }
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
  /// Whether a prediction is the exponential of the margin.
  bool has_log_link() const { return kind == Kind::poisson || kind == Kind::cox; }
  LossTerms terms() const;
};

}  // namespace muster::boosting
