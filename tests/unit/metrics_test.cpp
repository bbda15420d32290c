// tests/interop holds every metric to scikit-learn's.

#include <cmath>

#include <muster/dataset.hpp>
#include <muster/metrics.hpp>

#include "core/learning/score_table.hpp"
#include "support/check.hpp"
#include "unit/property.hpp"

namespace muster::test {
namespace {

using Labels = std::vector<std::int64_t>;

Result counted(const std::string& site, const Labels& predicted, const Labels& labels, std::size_t classes = 2) {
  Tally tally;
  tally.add_classes(classes, predicted, labels);
  return {.site = site, .payload = tally.result(std::ssize(labels))};
}

}  // namespace

TEST_CASE("a tally's scores survive their encoding, weighted or not, and coarser ones keep the AUC") {
  std::vector<double> probabilities;
  std::vector<std::int64_t> labels;
  std::vector<float> halves;
  for (int i = 1; i < 5000; ++i) {
    probabilities.insert(probabilities.end(), {1 - (i / 5000.0), i / 5000.0});
    labels.push_back(i * 7919 % 5000 < i ? 1 : 0);
    halves.push_back(i % 2 == 0 ? 1 : 0.5);
  }
  Tally tally;
  tally.add_probabilities(probabilities, labels, halves);
  Payload sent = tally.result(1);
  CHECK(Tally::of(sent)->metrics().at("auc") == tally.metrics().at("auc"));
  coarsen_scores(sent);
  CHECK(std::abs(Tally::of(sent)->metrics().at("auc") - tally.metrics().at("auc")) < 2e-4);
  CHECK(decode_scores(sent).size() <= 2 * 257);
}

TEST_CASE("counts are pooled, not metrics") {
  Labels half(90, 0);
  std::fill_n(half.begin(), 45, 1);
  const Metrics pooled = pool_metrics(
      {counted("a", Labels(10, 1), Labels(10, 1)), counted("b", half, Labels(90, 0)), counted("c", {}, {})});
  CHECK(pooled.at("accuracy") == doctest::Approx(0.55));
  CHECK(pooled.at("precision_macro") == doctest::Approx((1 + (10.0 / 55)) / 2));
}

TEST_CASE("what is undefined is NaN, and is left out of means") {
  Tally tally;
  tally.add_probabilities(Numbers{0.1, 0.9, 0.4, 0.6, 0.9, 0.1}, Labels{1, 1, ignored_label});
  CHECK(std::isnan(tally.metrics().at("auc")));
  CHECK(std::isnan(tally.by_class().at(0).at("f1")));
  CHECK(tally.metrics().at("f1_macro") == 1);
}

TEST_CASE("a malformed tally is refused, and tallies of other classes name their site") {
  Result result = counted("site-2", {0}, {0}, 3);
  CHECK_FAILS(pool_metrics({counted("site-1", {0}, {0}), result}), "the metrics of site-2 are unusable");
  result.payload.tensors.at(1).mutable_values<double>()[0] = -1;
  CHECK_FAILS(Tally::of(result.payload), "what cannot be a count");
  result.payload.tensors.at(1) = Tensor::zeros("tally/classes", DType::f64, {3});
  CHECK_FAILS(Tally::of(result.payload), "cannot have shape [3]");
}

TEST_CASE(
    "merged bins have the floor's rows, keep a site's own AUC, and leave the pooled one within its stated bound") {
  check_property([] {
    const int classes = pick(2, 3);
    const int floor = pick(2, 8);
    const int levels = pick(0, 1) == 0 ? 6 : 1000;
    const bool weighted = pick(0, 1) == 0;
    Tally exact;
    std::vector<Result> results;
    for (int site = pick(1, 4); site > 0; --site) {
      std::vector<double> chances;
      Labels labels;
      std::vector<float> weights;
      for (int row = pick(floor, 60); row > 0; --row) {
        labels.push_back(row <= classes ? row - 1 : pick(0, classes - 1));
        const double first = pick(1, levels - 1) / static_cast<double>(levels);
        chances.push_back(first);
        chances.insert(chances.end(), classes - 1, (1 - first) / (classes - 1));
        weights.push_back(weighted ? static_cast<float>(pick(1, 40)) : 1);
      }
      Tally own;
      own.add_probabilities(chances, labels, weights);
      exact.merge(own);
      Payload sent = own.result(std::ssize(labels));
      const std::vector<ScoreRow> fine = decode_scores(sent);
      merge_small_bins(sent, floor);
      for (const ScoreRow& bin : decode_scores(sent)) {
        double rows = 0;
        for (const ScoreRow& one : fine)
          if (one.label == bin.label && one.first >= bin.first && one.last <= bin.last) rows += one.rows;
        RC_ASSERT(rows >= floor);
      }
      const Metrics alone = Tally::of(sent)->metrics();
      for (const char* name : {"auc", "auprc"}) RC_ASSERT(std::abs(alone.at(name) - own.metrics().at(name)) < 1e-9);
      results.push_back({.payload = std::move(sent)});
    }
    Metrics pooled = pool_metrics(results);
    RC_ASSERT(std::abs(pooled["auc"] - exact.metrics()["auc"]) <= pooled["auc_bound"] + 1e-9);
  });
}

TEST_CASE("the edges of a merged bin are round numbers, and not its lowest and highest score") {
  const auto sent = [](const std::vector<ScoreRow>& rows) {
    Payload result{.tensors = {encode_scores(rows)}};
    merge_small_bins(result, 2);
    std::vector<int> edges;
    for (const ScoreRow& bin : decode_scores(result)) edges.insert(edges.end(), {bin.first, bin.last});
    return edges;
  };
  const auto row = [](int bin, double rows = 1) { return ScoreRow{0, bin, bin, rows, 0, rows}; };
  CHECK(sent({row(3), row(29), row(37), row(301)}) == std::vector{0, 31, 32, 511});
  // A bin that is large enough by itself stays as it is, and a rest that is too small joins the bin before it.
  CHECK(sent({row(3, 2), row(900, 2), row(1000)}) == std::vector{3, 3, 768, 1023});
  CHECK(sent({row(3)}).empty());
}

}  // namespace muster::test
