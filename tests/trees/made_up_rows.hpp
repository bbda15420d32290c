#pragma once

// Made-up rows, and trees grown on them with no federation. The tests and `./dev gpu-check` compare devices by these.

#include <algorithm>
#include <cmath>
#include <optional>
#include <random>
#include <string>

#include "trees/binned_rows.hpp"
#include "trees/cox.hpp"
#include "trees/grower.hpp"

namespace muster::test {

struct Case {
  std::string name;
  boosting::LossTerms loss;
  boosting::RowMetric metric;
  std::size_t rows = 20'000;
  std::size_t features = 14;
  std::size_t bins = 255;
  /// Some values are missing, the rows have weights, and each round leaves some out.
  bool is_untidy = true;
  int rounds = 3;
};

/// Each objective and metric, both widths of a bin, and sizes at the edges of the kernels' blocks.
inline std::vector<Case> cases_for_devices() {
  using boosting::Loss;
  using boosting::RowMetric;
  return {{"logistic", {Loss::logistic, 1, 2}, RowMetric::logloss, 40'001},
          {"few bins", {Loss::logistic}, RowMetric::error, 2048, 3, 2, false},
          {"squared error", {Loss::squared_error}, RowMetric::squared_error, 5000, 27, 256},
          {"more bins than shared memory takes", {Loss::squared_error}, RowMetric::absolute_error, 5000, 3, 4000},
          {"softmax", {Loss::softmax, 3}, RowMetric::class_logloss, 4097},
          {"softmax, on one row", {Loss::softmax, 3}, RowMetric::class_error, 1},
          {"poisson", {Loss::poisson, 1, 1, 2}, RowMetric::poisson, 3000},
          {"cox", {Loss::cox}, RowMetric::squared_error, 3000}};
}

struct MadeUp {
  boosting::Features features;
  boosting::RowsSetup setup;
};

/// The values are uniform from -1 to 1, so even edges are their quantiles.
inline MadeUp made_up_rows(const Case& kind, int threads) {
  using boosting::Loss;
  std::mt19937 random(kind.rows);
  const auto draw = [&] { return (static_cast<float>(random() >> 8U) * 0x1p-23F) - 1; };
  boosting::Features x(kind.features, std::vector<float>(kind.rows));
  for (std::vector<float>& column : x) std::ranges::generate(column, draw);
  boosting::RowsSetup setup{.loss = kind.loss, .trained = true, .threads = threads};
  for (std::size_t row = 0; row < kind.rows; ++row) {
    float label = (3 * x[0][row] * x[1][row]) + x.back()[row] + draw();
    if (kind.loss.kind == Loss::logistic) label = label > 0 ? 1 : 0;
    if (kind.loss.kind == Loss::softmax || kind.loss.kind == Loss::poisson)
      label = std::clamp(std::round(label) + 1, 0.0F, 2.0F);
    setup.labels.push_back(label);
    setup.weights.push_back(kind.is_untidy ? 1.5F + draw() : 1);
    if (kind.is_untidy) x[random() % kind.features][row] = NAN;
  }
  std::vector<float> edges;
  for (std::size_t bin = 1; bin <= kind.bins; ++bin)
    edges.push_back((2.0F * static_cast<float>(bin) / static_cast<float>(kind.bins)) - 1);
  setup.table = boosting::bin_values(x, boosting::Edges(kind.features, edges), threads);
  return {std::move(x), std::move(setup)};
}

/// The bytes of all trees, of the metric after each round, and of the last predictions.
inline std::string grow_on(boosting::BinnedRows& rows, const boosting::RowsSetup& setup, const Case& kind) {
  using namespace boosting;
  std::string bytes;
  const auto note = [&](auto values) {
    bytes.append(reinterpret_cast<const char*>(values.data()), values.size_bytes());
  };
  std::optional<RiskSets> risk_sets;
  if (kind.loss.kind == Loss::cox) risk_sets.emplace(setup.labels, setup.weights);
  std::mt19937 random(kind.rounds);
  std::vector<std::uint8_t> kept(kind.is_untidy ? kind.rows * kind.loss.outputs : 0);
  rows.start_from(std::vector<float>(kind.loss.outputs, 0.125F));
  rows.predict();
  for (int round = 0; round < kind.rounds; ++round) {
    const Scales scales =
        scales_for(rows.find_slopes(risk_sets ? risk_sets->slopes(rows.predictions()) : std::vector<Slope>()));
    std::ranges::generate(kept, [&] { return random() % 5 == 0 ? 0 : 1; });
    rows.fix_slopes(scales, kept);
    const std::vector<Tree> trees =
        grow({{}, setup.table.slots, kind.loss.outputs, scales}, std::bind_front(&BinnedRows::find_histograms, &rows));
    rows.add(trees);
    rows.predict();
    for (const Tree& tree : trees) note(std::span(tree));
    const double metric = rows.sum_of(kind.metric);
    note(std::span(&metric, 1));
  }
  note(rows.predictions());
  return bytes;
}

}  // namespace muster::test
