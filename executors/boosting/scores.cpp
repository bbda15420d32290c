#include "scores.hpp"

#include <cmath>

namespace muster::boosting {
namespace {

/// A sum for each metric, and then the weight and the count of the rows.
constexpr const char* sums_name = "sums";

std::string prefix_of(const std::string& split) { return std::string(scores_prefix) + split + "/"; }

Payload ranking_of(std::span<const float> predictions, const Labels& labels) {
  const std::size_t rows = labels.values.size();
  std::vector<double> chances;
  for (std::size_t row = 0; row < rows; ++row) {
    if (predictions.size() == rows) chances.push_back(1.0 - predictions[row]);
    for (std::size_t at = row; at < predictions.size(); at += rows) chances.push_back(predictions[at]);
  }
  Tally tally;
  tally.add_probabilities(chances, Rows(labels.values.begin(), labels.values.end()), labels.weights);
  return tally.result(1);
}

/// Of the second class if there are two, and otherwise weighted by each class's share.
double area(std::vector<Result> scores, const char* kind) {
  std::erase_if(scores, std::not_fn(has_ranking));
  const std::vector<Metrics> classes = Tally::pool(scores).value_or(Tally()).by_class();
  const auto value_in = [kind](const Metrics& one) { return one.contains(kind) ? one.at(kind) : 0 * one.at("auc"); };
  if (classes.size() == 2) return value_in(classes[1]);
  double sum = 0;
  double total = 0;
  for (const Metrics& one : classes) {
    if (std::isnan(value_in(one))) continue;
    sum += value_in(one) * one.at("support");
    total += one.at("support");
  }
  return sum / total;
}

}  // namespace

Names metrics_for(Objective::Kind kind) {
  switch (kind) {
    case Objective::Kind::logistic: return {"logloss", "error", "auc", "aucpr", "rmse", "mae"};
    case Objective::Kind::softmax: return {"mlogloss", "merror", "auc", "aucpr"};
    case Objective::Kind::poisson: return {"poisson-nloglik", "rmse", "mae"};
    case Objective::Kind::cox: return {cox_metric};
    default: return {"rmse", "mae"};
  }
}

void add_scores(Payload& result, const std::string& split, const std::vector<double>& sums,
                std::span<const float> ranked, const Labels& labels) {
  Payload part = ranked.empty() ? Payload() : ranking_of(ranked, labels);
  part.tensors.push_back(Tensor::of(sums_name, sums));
  for (const Tensor& tensor : part.tensors) result.tensors.push_back(tensor.renamed(prefix_of(split) + tensor.name()));
}

std::vector<Result> scores_of(const std::vector<Result>& results, const std::string& split, const Names& metrics) {
  std::vector<Result> scores;
  for (const Result& result : results) {
    Result own{.site = result.site};
    for (const Tensor& tensor : result.payload.tensors)
      if (tensor.name().starts_with(prefix_of(split)))
        own.payload.tensors.push_back(tensor.renamed(tensor.name().substr(prefix_of(split).size())));
    if (own.payload.tensors.empty()) continue;
    const Tensor* sums = own.payload.find(sums_name);
    if (sums == nullptr || sums->dtype() != DType::f64 || sums->size() != metrics.size() + 2)
      throw RoundFailed(result.site + " sent sums for other metrics");
    own.payload.samples = std::llround(sums->values<double>().back());
    own.payload.metrics = pooled({own}, metrics);
    scores.push_back(std::move(own));
  }
  return scores;
}

bool has_ranking(const Result& scores) { return scores.payload.tensors.size() > 1; }

Metrics pooled(const std::vector<Result>& scores, const Names& metrics) {
  std::vector<double> sums(metrics.size() + 1);
  for (const Result& own : scores)
    std::ranges::transform(sums, own.payload.at(sums_name).values<double>(), sums.begin(), std::plus());
  Metrics values;
  for (std::size_t i = 0; i < metrics.size() && !scores.empty(); ++i) {
    const double mean = sums[i] / sums.back();
    values[metrics[i]] = rises(metrics[i]) ? area(scores, metrics[i] == "auc" ? "auc" : "auprc")
                                           : (metrics[i] == "rmse" ? std::sqrt(mean) : mean);
  }
  if (scores.size() > 1 && values.contains("auc"))
    if (const double bound = area(scores, "auc_bound"); bound > 0) values["auc_bound"] = bound;
  return values;
}

}  // namespace muster::boosting
