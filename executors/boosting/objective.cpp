#include "objective.hpp"

#include <cmath>
#include <numeric>

#include <fmt/format.h>

namespace muster::boosting {
namespace {

/// XGBoost's floor for a share before its logarithm.
constexpr double least_share = 1e-6;

}  // namespace

double Labels::weight_of_events() const {
  double total = 0;
  for (std::size_t row = 0; row < values.size(); ++row) total += values[row] > 0 ? weight(row) : 0;
  return total;
}

std::size_t Labels::events() const {
  std::size_t count = 0;
  for (std::size_t row = 0; row < values.size(); ++row) count += values[row] > 0 && weight(row) > 0 ? 1 : 0;
  return count;
}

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
  const auto is_flag = [](float label) { return std::abs(label) == 0 || std::abs(label) == 1; };
  if (kind == Kind::cox && labels.values.size() > 2 && std::ranges::all_of(labels.values, is_flag))
    throw DataError(
        "the labels",
        "each label is 0 or 1, but survival:cox takes the time of the event, or minus the time of censoring");
}

std::vector<double> Objective::label_sums(const Labels& labels) const {
  // The extra digits keep the order of the rows from reaching a base score's last bit.
  std::vector<long double> sums(outputs + 1);
  for (std::size_t row = 0; row < labels.values.size(); ++row) {
    const float label = labels.values[row];
    const long double weight = labels.weight(row) * (label == 1 ? positive_weight : 1);
    sums.back() += weight;
    if (kind == Kind::cox) continue;
    sums[kind == Kind::softmax ? static_cast<std::size_t>(label) : 0] +=
        kind == Kind::softmax ? weight : weight * label;
  }
  return {sums.begin(), sums.end()};
}

std::vector<float> Objective::base_scores(std::span<const double> sums) const {
  if (sums.back() <= 0) throw Error("the sites have no row to train on");
  // A hazard ratio has no level of its own.
  if (kind == Kind::cox) return {1};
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
  return has_log_link() ? std::log(base_score) : base_score;
}

LossTerms Objective::terms() const {
  return {kind, outputs, static_cast<float>(positive_weight), shared_exp(static_cast<float>(max_delta_step))};
}

}  // namespace muster::boosting
