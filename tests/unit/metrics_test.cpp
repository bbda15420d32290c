// tests/interop holds every metric to scikit-learn's.

#include <cmath>

#include <muster/dataset.hpp>
#include <muster/metrics.hpp>

#include "core/learning/score_table.hpp"
#include "support/check.hpp"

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

}  // namespace muster::test
