#include "objective.hpp"

#include <cmath>
#include <numeric>

#include <fmt/format.h>

namespace muster::boosting {
namespace {

/// XGBoost's floors, for a share before its logarithm and for a hessian.
constexpr double least_share = 1e-6;
constexpr float least_hessian = 1e-16F;

}  // namespace

Objective::Kind Objective::kind_of(const std::string& name) {
  const Names all = names();
  const auto found = std::ranges::find(all, name);
  if (found == all.end()) throw Error(fmt::format("the objective \"{}\" is not supported", name));
  return static_cast<Kind>(found - all.begin());
}

void Objective::check(const Labels& labels, const Split& split) const {
  const std::size_t classes = kind == Kind::logistic ? 2 : outputs;
  for (std::int64_t row = 0; const float label : labels.values) {
    if (classifies() && (label < 0 || label >= static_cast<float>(classes)))
      throw DataError(
          "the row " + split.id(row),
          fmt::format("a label is not one of the objective's {} classes, from 0; list others under data.classes",
                      classes));
    if (kind == Kind::poisson && label < 0)
      throw DataError("the row " + split.id(row), "a label is negative, and count:poisson takes counts");
    ++row;
  }
}

std::vector<double> Objective::label_sums(const Labels& labels) const {
  // The extra digits keep the order of the rows from reaching a base score's last bit.
  std::vector<long double> sums(outputs + 1);
  for (std::size_t row = 0; row < labels.values.size(); ++row) {
    const float label = labels.values[row];
    const long double weight = labels.weight(row) * (label == 1 ? positive_weight : 1);
    sums.back() += weight;
    sums[kind == Kind::softmax ? static_cast<std::size_t>(label) : 0] +=
        kind == Kind::softmax ? weight : weight * label;
  }
  return {sums.begin(), sums.end()};
}

std::vector<float> Objective::base_scores(std::span<const double> sums) const {
  if (sums.back() <= 0) throw Error("the sites have no row to train on");
  const double mean = sums[0] / sums.back();
  // With weighted positives, XGBoost takes one Newton step from a margin of 0.
  if (kind == Kind::logistic)
    return {static_cast<float>(
        std::clamp(positive_weight == 1 ? mean : 1 / (1 + std::exp(2 - (4 * mean))), least_share, 1 - least_share))};
  if (kind != Kind::softmax) return {static_cast<float>(kind == Kind::poisson ? std::max(mean, least_share) : mean)};
  std::vector<double> logs;
  for (const double sum : sums.first(outputs)) logs.push_back(std::log((sum / sums.back()) + least_share));
  const double centre = std::reduce(logs.begin(), logs.end()) / static_cast<double>(outputs);
  for (double& log : logs) log -= centre;
  return {logs.begin(), logs.end()};
}

float Objective::margin_of(float base_score) const {
  if (kind == Kind::logistic) return -std::log((1 / base_score) - 1);
  return kind == Kind::poisson ? std::log(base_score) : base_score;
}

void Objective::predict(std::span<const float> margins, std::span<float> predictions) const {
  if (kind == Kind::squared_error) std::ranges::copy(margins, predictions.begin());
  if (kind == Kind::logistic)
    std::ranges::transform(margins, predictions.begin(), [](float margin) { return 1 / (1 + std::exp(-margin)); });
  if (kind == Kind::poisson)
    std::ranges::transform(margins, predictions.begin(), [](float margin) { return std::exp(margin); });
  const std::size_t rows = margins.size() / outputs;
  for (std::size_t row = 0; row < rows && kind == Kind::softmax; ++row) {
    float top = margins[row];
    double total = 0;
    for (std::size_t at = row; at < margins.size(); at += rows) top = std::max(top, margins[at]);
    for (std::size_t at = row; at < margins.size(); at += rows) total += predictions[at] = std::exp(margins[at] - top);
    for (std::size_t at = row; at < margins.size(); at += rows) predictions[at] /= static_cast<float>(total);
  }
}

void Objective::slopes(std::span<const float> predictions, const Labels& labels, std::span<Slope> out) const {
  const std::size_t rows = labels.values.size();
  const auto fill = [&](auto target_of, auto hessian_of) {
    for (std::size_t output = 0, at = 0; output < outputs; ++output) {
      for (std::size_t row = 0; row < rows; ++row, ++at) {
        const float label = labels.values[row];
        const float weight = labels.weight(row) * (label == 1 ? static_cast<float>(positive_weight) : 1);
        out[at] = {(predictions[at] - target_of(label, output)) * weight,
                   std::max(hessian_of(predictions[at]), least_hessian) * weight};
      }
    }
  };
  const auto itself = [](float label, std::size_t) { return label; };
  if (kind == Kind::squared_error) fill(itself, [](float) { return 1.0F; });
  if (kind == Kind::logistic) fill(itself, [](float chance) { return chance * (1 - chance); });
  if (kind == Kind::poisson)
    fill(itself, [damping = static_cast<float>(std::exp(max_delta_step))](float rate) { return rate * damping; });
  if (kind == Kind::softmax)
    fill([](float label, std::size_t output) { return label == static_cast<float>(output) ? 1.0F : 0.0F; },
         [](float chance) { return 2 * chance * (1 - chance); });
}

}  // namespace muster::boosting
