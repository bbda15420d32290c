#include <cmath>
#include <ranges>

#include <fmt/format.h>

#include <muster/metrics.hpp>

#include "core/learning/score_table.hpp"

namespace muster {
namespace {

constexpr std::array class_metrics{"precision", "recall", "f1", "iou"};

/// The tensor of a tally that has the sums of the loss and the errors. score_table.hpp names the others.
constexpr const char* sums_name = "tally/sums";

constexpr std::int64_t max_classes = 65'536;

double weight_of(std::span<const float> weights, std::size_t sample) { return weights.empty() ? 1 : weights[sample]; }

template <class Histogram>
void add_score(Histogram& scores, double probability, bool positive, double weight) {
  const std::int32_t bin = bin_of(probability);
  auto& counts = scores[{bin, bin}];
  counts[positive ? 1 : 0] += weight;
  counts[2] += weight > 0 ? 1 : 0;
}

Metrics from_counts(double hits, double predicted, double actual) {
  return {{"precision", ratio(hits, predicted)},
          {"recall", ratio(hits, actual)},
          {"f1", ratio(2 * hits, predicted + actual)},
          {"iou", ratio(hits, predicted + actual - hits)},
          {"support", actual}};
}

/// Over the classes where it is defined.
double mean_of(const std::vector<Metrics>& classes, const char* metric, bool weighted) {
  double sum = 0;
  double total = 0;
  for (const Metrics& one : classes) {
    if (std::isnan(one.at(metric))) continue;
    const double weight = weighted ? one.at("support") : 1;
    sum += weight * one.at(metric);
    total += weight;
  }
  return ratio(sum, total);
}

Tensor table_of(const char* name, const std::vector<double>& values, std::int64_t width) {
  return {name, DType::f64, {std::ssize(values) / width, width}, Tensor::of(name, values).bytes()};
}

std::span<const double> rows_of(const Payload& result, const char* name, std::int64_t width, double most) {
  const Tensor& tensor = result.at(name);
  if (tensor.shape().size() != 2 || tensor.shape()[1] != width || static_cast<double>(tensor.shape()[0]) > most)
    throw Error(fmt::format("tensor \"{}\" cannot have shape {}", name, to_string(tensor.shape())));
  return tensor.values<double>();
}

template <class Histogram>
std::vector<ScoreRow> rows_in(const Histogram& scores, std::size_t label) {
  std::vector<ScoreRow> rows;
  rows.reserve(scores.size());
  for (const auto& [range, counts] : scores)
    rows.push_back({label, range.first, range.second, counts[0], counts[1], counts[2]});
  return rows;
}

double count_at(std::span<const double> values, std::size_t index) {
  if (!std::isfinite(values[index]) || values[index] < 0) throw Error("its tally holds what cannot be a count");
  return values[index];
}

}  // namespace

void Tally::Errors::merge(const Errors& other) {
  if (other.weight == 0) return;
  const double gap = other.mean - mean;
  const double share = other.weight / (weight + other.weight);
  spread += other.spread + (gap * gap * weight * share);
  mean += gap * share;
  weight += other.weight;
  squared += other.squared;
  absolute += other.absolute;
}

void Tally::expect_classes(std::size_t count) {
  if (classes_.empty()) classes_.resize(count);
  if (classes_.size() != count)
    throw Error(fmt::format("counts of {} classes cannot be pooled with counts of {}", count, classes_.size()));
}

void Tally::add_loss(double sum, double weight) {
  loss_ += sum;
  loss_weight_ += weight;
}

void Tally::add_classes(std::size_t classes, std::span<const std::int64_t> predicted,
                        std::span<const std::int64_t> labels, std::span<const float> weights) {
  expect_classes(classes);
  for (std::size_t i = 0; i < labels.size(); ++i) {
    if (labels[i] < 0) continue;
    const double weight = weight_of(weights, i * weights.size() / labels.size());
    classes_.at(predicted[i]).predicted += weight;
    classes_.at(labels[i]).actual += weight;
    if (predicted[i] == labels[i]) classes_[labels[i]].hits += weight;
  }
}

void Tally::add_probabilities(std::span<const double> probabilities, std::span<const std::int64_t> labels,
                              std::span<const float> weights) {
  if (labels.empty()) return;
  const std::size_t classes = probabilities.size() / labels.size();
  expect_classes(classes);
  std::vector<std::int64_t> predicted(labels.size());
  for (std::size_t i = 0; i < labels.size(); ++i) {
    const auto row = probabilities.subspan(i * classes, classes);
    predicted[i] = std::ranges::max_element(row) - row.begin();
    const double weight = weight_of(weights, i);
    for (std::size_t one = 0; one < classes && classes <= max_ranked_classes && labels[i] >= 0; ++one)
      add_score(classes_[one].scores, row[one], std::cmp_equal(labels[i], one), weight);
  }
  add_classes(classes, predicted, labels, weights);
}

void Tally::add_findings(std::size_t classes, std::span<const double> probabilities, std::span<const float> labels,
                         std::span<const float> weights) {
  expect_classes(classes);
  if (!findings_) findings_.emplace();
  for (std::size_t at = 0; at < labels.size(); ++at) {
    if (labels[at] < 0) continue;
    Class& one = classes_[at % classes];
    const double weight = weight_of(weights, at / classes);
    const bool predicted = probabilities[at] >= 0.5;
    const bool actual = labels[at] > 0;
    one.predicted += predicted ? weight : 0;
    one.actual += actual ? weight : 0;
    one.hits += predicted && actual ? weight : 0;
    (*findings_)[0] += predicted == actual ? weight : 0;
    (*findings_)[1] += weight;
    if (classes <= max_ranked_classes) add_score(one.scores, probabilities[at], actual, weight);
  }
}

void Tally::add_values(std::span<const float> predicted, std::span<const float> targets,
                       std::span<const float> weights) {
  for (std::size_t i = 0; i < targets.size(); ++i) {
    const double weight = weight_of(weights, i * weights.size() / targets.size());
    const double error = static_cast<double>(predicted[i]) - targets[i];
    errors_.merge({weight, weight * error * error, weight * std::abs(error), targets[i], 0});
  }
}

void Tally::merge(const Tally& other) {
  add_loss(other.loss_, other.loss_weight_);
  errors_.merge(other.errors_);
  if (other.findings_) {
    const std::array own = findings_.value_or(std::array<double, 2>());
    findings_ = {own[0] + (*other.findings_)[0], own[1] + (*other.findings_)[1]};
  }
  if (!other.classes_.empty()) expect_classes(other.classes_.size());
  for (std::size_t i = 0; i < other.classes_.size(); ++i) {
    classes_[i].hits += other.classes_[i].hits;
    classes_[i].predicted += other.classes_[i].predicted;
    classes_[i].actual += other.classes_[i].actual;
    for (const auto& [bin, counts] : other.classes_[i].scores)
      for (const int side : {0, 1, 2}) classes_[i].scores[bin][side] += counts[side];
    std::ranges::transform(classes_[i].correction, other.classes_[i].correction, classes_[i].correction.begin(),
                           std::plus());
  }
}

std::vector<Metrics> Tally::by_class() const {
  std::vector<Metrics> table;
  for (const Class& one : classes_) {
    Metrics& row = table.emplace_back(from_counts(one.hits, one.predicted, one.actual));
    row.merge(areas_of(rows_in(one.scores, 0), one.correction));
  }
  return table;
}

Metrics Tally::metrics() const {
  Metrics metrics;
  if (loss_weight_ > 0) metrics["loss"] = loss_ / loss_weight_;
  if (errors_.weight > 0)
    metrics.insert({{"mse", errors_.squared / errors_.weight},
                    {"rmse", std::sqrt(errors_.squared / errors_.weight)},
                    {"mae", errors_.absolute / errors_.weight},
                    {"r2", 1 - ratio(errors_.squared, errors_.spread)}});
  if (classes_.empty()) return metrics;
  double hits = 0;
  double predicted = 0;
  double total = 0;
  for (const Class& one : classes_) {
    hits += one.hits;
    predicted += one.predicted;
    total += one.actual;
  }
  metrics["accuracy"] = findings_ ? ratio((*findings_)[0], (*findings_)[1]) : ratio(hits, total);
  const bool binary = classes_.size() == 2 && !findings_;
  const std::vector<Metrics> table = by_class();
  const Metrics micro = from_counts(hits, findings_ ? predicted : total, total);
  for (const std::string name : class_metrics) {
    metrics[name + "_macro"] = mean_of(table, name.c_str(), false);
    metrics[name + "_weighted"] = mean_of(table, name.c_str(), true);
    metrics[name + "_micro"] = micro.at(name);
  }
  if (std::ranges::any_of(classes_, [](const Class& one) { return !one.scores.empty(); }))
    for (const char* name : {"auc", "auprc"}) metrics[name] = binary ? table[1].at(name) : mean_of(table, name, false);
  if (std::ranges::any_of(table, [](const Metrics& row) { return row.contains("auc_bound"); })) {
    std::vector<Metrics> bounds = table;
    for (Metrics& row : bounds) row.try_emplace("auc_bound", 0 * row.at("auc"));
    metrics["auc_bound"] = binary ? bounds[1].at("auc_bound") : mean_of(bounds, "auc_bound", false);
  }
  return metrics;
}

Payload Tally::result(std::int64_t samples) const {
  std::vector<double> counts;
  std::vector<ScoreRow> scores;
  for (std::size_t index = 0; const Class& one : classes_) {
    counts.insert(counts.end(), {one.hits, one.predicted, one.actual});
    std::ranges::copy(rows_in(one.scores, index++), std::back_inserter(scores));
  }
  const auto& [weight, squared, absolute, mean, spread] = errors_;
  Payload result{.kind = PayloadKind::metrics,
                 .tensors = {table_of(sums_name, {loss_, loss_weight_, weight, squared, absolute, mean, spread}, 7),
                             table_of(class_counts_name, counts, 3), encode_scores(scores)},
                 .samples = samples,
                 .metrics = metrics()};
  if (findings_) result.tensors.push_back(table_of(findings_name, {(*findings_)[0], (*findings_)[1]}, 2));
  return result;
}

std::optional<Tally> Tally::of(const Payload& result) {
  if (result.find(sums_name) == nullptr) return std::nullopt;
  const auto sums = rows_of(result, sums_name, 7, 1);
  if (sums.empty()) throw Error("its tally has no sums");
  Tally tally;
  tally.add_loss(sums[0], count_at(sums, 1));
  tally.errors_ = {count_at(sums, 2), sums[3], sums[4], sums[5], sums[6]};
  if (result.find(findings_name) != nullptr)
    if (const auto both = rows_of(result, findings_name, 2, 1); !both.empty())
      tally.findings_ = {count_at(both, 0), count_at(both, 1)};
  const auto counts = rows_of(result, class_counts_name, 3, max_classes);
  for (std::size_t at = 0; at < counts.size(); at += 3)
    tally.classes_.push_back({count_at(counts, at), count_at(counts, at + 1), count_at(counts, at + 2)});
  for (const ScoreRow& row : decode_scores(result)) {
    if (row.label >= tally.classes_.size()) throw Error("its tally has scores of an unknown class");
    Histogram& scores = tally.classes_[row.label].scores;
    auto& sums_so_far = scores.try_emplace(scores.end(), {row.first, row.last})->second;
    sums_so_far = {sums_so_far[0] + row.negatives, sums_so_far[1] + row.positives, sums_so_far[2] + row.rows};
  }
  if (result.find(exact_name) == nullptr) return tally;
  const auto exact = rows_of(result, exact_name, 2, static_cast<double>(tally.classes_.size()));
  for (std::size_t at = 0; at < exact.size(); at += 2) {
    Class& one = tally.classes_[at / 2];
    one.correction = correction_of(rows_in(one.scores, 0), count_at(exact, at), count_at(exact, at + 1));
  }
  return tally;
}

std::optional<Tally> Tally::pool(const std::vector<Result>& results) {
  Tally pooled;
  for (const Result& result : results) {
    if (result.payload.samples <= 0) continue;
    try {
      const auto tally = of(result.payload);
      if (!tally) return std::nullopt;
      pooled.merge(*tally);
    } catch (const Error& error) {
      throw RoundFailed(fmt::format("the metrics of {} are unusable: {}", result.site, error.what()));
    }
  }
  return pooled;
}

Metrics pool_metrics(const std::vector<Result>& results) {
  Metrics sums;
  Metrics counts;
  for (const Result& result : results) {
    if (result.payload.samples <= 0 || result.payload.weight == 0) continue;
    for (const auto& [name, value] : result.payload.metrics) {
      sums[name] += std::isnan(value) ? 0 : value * result.payload.weight_in_mean();
      counts[name] += std::isnan(value) ? 0 : result.payload.weight_in_mean();
    }
  }
  for (auto& [name, sum] : sums) sum = ratio(sum, counts[name]);
  Metrics pooled = Tally::pool(results).value_or(Tally()).metrics();
  pooled.merge(sums);
  return pooled;
}

const std::map<std::string, bool>& known_metrics() {
  static const auto known = [] {
    std::map<std::string, bool> rises{{"loss", false},    {"mse", false}, {"rmse", false}, {"mae", false},
                                      {"accuracy", true}, {"auc", true},  {"auprc", true}, {"r2", true}};
    for (const std::string name : class_metrics)
      for (const char* mean : {"_macro", "_micro", "_weighted"}) rises[name + mean] = true;
    return rises;
  }();
  return known;
}

}  // namespace muster
