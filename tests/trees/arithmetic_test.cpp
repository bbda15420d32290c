#include <cmath>
#include <random>

#include "support/check.hpp"
#include "trees/cox.hpp"
#include "trees/gpu_kernels.hpp"
#include "trees/packed_sums.hpp"

namespace muster::test {

TEST_CASE("the shared exp is the nearest float but for one time in a thousand, and then the next") {
  int others = 0;
  for (int step = -200'000; step <= 200'000; ++step) {
    const float x = static_cast<float>(step) * 6e-4F;
    const auto exact = static_cast<float>(std::exp(static_cast<double>(x)));
    const float own = boosting::shared_exp(x);
    if (own != exact) REQUIRE(std::nextafter(exact, own) == own);
    others += own != exact ? 1 : 0;
  }
  CHECK(others < 400);
  CHECK(boosting::shared_exp(INFINITY) == INFINITY);
  CHECK(boosting::shared_exp(-INFINITY) == 0);
  CHECK(std::isnan(boosting::shared_exp(NAN)));
}

TEST_CASE("the shared logarithm has ten digits, and XGBoost's floor") {
  for (int step = -36'000; step < 80'000; step += 7) {
    const float x = std::exp(static_cast<float>(step) / 1000);
    REQUIRE(std::abs(boosting::surprise(x) + std::log(static_cast<double>(x))) < 1e-10);
  }
  CHECK(boosting::surprise(1) == 0);
  CHECK(boosting::surprise(0) == doctest::Approx(-std::log(1e-16)));
}

TEST_CASE("a sum in two halves is the sum in 64 bits, whatever the signs") {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a test should repeat
  std::array<std::uint32_t, 2> halves{};
  std::int64_t expected = 0;
  for (int i = 0; i < 10'000; ++i) {
    const std::int32_t value = i < 4 ? std::array{INT32_MIN, -1, INT32_MAX, 0}[i] : static_cast<std::int32_t>(random());
    boosting::gpu::add_in_halves(halves.data(), value);
    REQUIRE(std::bit_cast<std::int64_t>(halves) == (expected += value));
  }
}

TEST_CASE("packed sums of any width come back as they were, and cut or padded ones are refused") {
  using boosting::Sums;
  std::mt19937_64 random(2);  // NOLINT(bugprone-random-generator-seed): a test should repeat
  for (unsigned bits = 0; bits <= 64; ++bits) {
    const auto draw = [&] { return bits == 0 ? 0 : static_cast<std::int64_t>(random()) >> (64 - bits); };
    std::vector<Sums> sums(random() % 100);
    std::ranges::generate(sums, [&] { return Sums{draw(), random() % 4 == 0 ? draw() : 0}; });
    std::vector<std::uint8_t> packed = boosting::pack_sums(sums);
    if (bits <= 56) CHECK(packed.size() <= (sums.size() * bits / 4) + 20);
    std::vector<Sums> found(sums.size());
    REQUIRE(boosting::add_packed_sums(packed, found));
    CHECK((found == sums));
    CHECK_FALSE(boosting::add_packed_sums(std::span(packed).first(random() % packed.size()), found));
    packed.push_back(0);
    CHECK_FALSE(boosting::add_packed_sums(packed, found));
  }
}

TEST_CASE("Cox's loss is Breslow's, with ties and weights, and its slopes are its derivatives") {
  const std::vector<float> labels{2, -2, 2, 5, -1, 3, -7, 0};
  const std::vector<float> weights{1, 2, 3, 1, 1, 0, 2, 1};
  const std::vector<double> margins{0.3, -0.2, 0.5, 0, 1, 0.4, -1, 0.2};
  const auto by_definition = [&](std::size_t moved, double step) {
    const auto margin = [&](std::size_t row) { return margins[row] + (row == moved ? step : 0); };
    double loss = 0;
    for (std::size_t row = 0; row < labels.size(); ++row) {
      double at_risk = 0;
      for (std::size_t other = 0; other < labels.size(); ++other)
        if (std::abs(labels[other]) >= labels[row]) at_risk += weights[other] * std::exp(margin(other));
      if (labels[row] > 0) loss += weights[row] * (std::log(at_risk) - margin(row));
    }
    return loss;
  };
  std::vector<float> risks;
  std::ranges::transform(margins, std::back_inserter(risks), [](double margin) { return std::exp(margin); });
  const boosting::RiskSets sets(labels, weights);
  CHECK(sets.loss(risks) == doctest::Approx(by_definition(0, 0)));
  constexpr double step = 1e-4;
  for (std::size_t row = 0; row < labels.size(); ++row) {
    const auto [up, down] = std::pair(by_definition(row, step), by_definition(row, -step));
    CHECK(sets.slopes(risks)[row].gradient == doctest::Approx((up - down) / (2 * step)));
    CHECK(sets.slopes(risks)[row].hessian == doctest::Approx((up + down - (2 * by_definition(0, 0))) / (step * step)));
  }
}

}  // namespace muster::test
