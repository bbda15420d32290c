#include <cmath>

#include <muster/testing.hpp>

#include "unit/property.hpp"

namespace muster::test {
namespace {

Payload average(const Payload& model, const std::vector<Payload>& payloads) {
  TestKit kit({.site = ""});
  std::vector<Result> results;
  results.reserve(payloads.size());
  for (const Payload& payload : payloads)
    results.push_back({.site = "site-" + std::to_string(results.size() + 1), .payload = payload});
  return kit.make<Aggregator>("{type: average}")->aggregate(model, results, kit.context());
}

Payload typed(DType dtype, const Numbers& values, std::int64_t samples = 1) {
  return {.tensors = {tensor_of("w", dtype, values)}, .samples = samples};
}

}  // namespace

TEST_CASE("the average weighs each site by its samples") {
  CHECK(values_of(average(weights({9}), {weights({0}, 1), weights({4}, 3)}).at("w")) == Numbers{3});
}

TEST_CASE("f16 values of 60000 with counts of a million give 60000") {
  const Payload big = typed(DType::f16, {60000}, 1'000'000);
  CHECK(values_of(average(big, {big, big}).at("w")) == Numbers{60000});
}

TEST_CASE("weights and differences can be mixed") {
  Payload difference = weights({2}, 3);
  difference.kind = PayloadKind::weight_diff;
  CHECK(values_of(average(weights({10}), {weights({4}, 1), difference}).at("w")) == Numbers{10});
}

TEST_CASE("integers and bools take the mean rounded to nearest, ties to even") {
  CHECK(values_of(average(typed(DType::i32, {0, 0, 0, 0}),
                          {typed(DType::i32, {0, 1, -1, -2}), typed(DType::i32, {1, 2, -2, -3})})
                      .at("w")) == Numbers{0, 2, -2, -2});
  CHECK(values_of(
            average(typed(DType::boolean, {0, 0}), {typed(DType::boolean, {1, 0}, 2), typed(DType::boolean, {0, 1})})
                .at("w")) == Numbers{1, 0});
  const auto counter = [](std::int64_t value) {
    return Payload{.tensors = {Tensor::of<std::int64_t>("w", {value})}, .samples = 1000};
  };
  CHECK(average(counter(0), {counter((1LL << 60) + 2), counter((1LL << 60) + 4)}).at("w").values<std::int64_t>()[0] ==
        (1LL << 60) + 3);
}

TEST_CASE("scalars and empty tensors keep their dtype and shape") {
  const Payload model{.tensors = {Tensor::zeros("scalar", DType::i64, {}), Tensor::zeros("empty", DType::f32, {0, 3})}};
  const Payload next = average(model, {model, model});
  CHECK(next.at("scalar").shape().empty());
  CHECK(next.at("scalar").dtype() == DType::i64);
  CHECK(next.at("empty").shape() == Shape{0, 3});
}

TEST_CASE("a withheld tensor is averaged over those who sent it, and stays if nobody did") {
  const Payload none{.samples = 100, .withheld = {"w"}};
  CHECK(values_of(average(weights({7}), {none, weights({2})}).at("w")) == Numbers{2});
  CHECK(values_of(average(weights({7}), {none, none}).at("w")) == Numbers{7});
}

TEST_CASE("an average that overflows its dtype fails the round") {
  Payload difference = typed(DType::f16, {60000});
  difference.kind = PayloadKind::weight_diff;
  CHECK_THROWS_AS(average(typed(DType::f16, {60000}), {difference}), RoundFailed);
}

TEST_CASE("the blockwise average is the definition's, to the bit, for every floating dtype") {
  check_property(
      [] {
        const auto dtype = static_cast<DType>(pick(0, 3));
        const std::size_t size = pick(0, 9) == 0 ? 32768 + pick(0, 9) : pick(1, 40);
        std::vector<Payload> payloads;
        Numbers sums(size);
        double total = 0;
        for (int site = pick(1, 5); site > 0; --site) {
          Numbers values(size);
          const int phase = pick(0, 1000);
          for (std::size_t i = 0; i < size; ++i) values[i] = 100 * std::sin(static_cast<double>(phase + i));
          const Payload& payload = payloads.emplace_back(typed(dtype, values, pick(1, 100'000)));
          values = values_of(payload.at("w"));
          for (std::size_t i = 0; i < size; ++i) sums[i] += static_cast<double>(payload.samples) * values[i];
          total += static_cast<double>(payload.samples);
        }
        for (double& sum : sums) sum /= total;
        RC_ASSERT(values_of(average(payloads[0], payloads).at("w")) == values_of(tensor_of("w", dtype, sums)));
      },
      100);
}

TEST_CASE("a model large enough for several threads is averaged whole") {
  constexpr std::size_t size = 3'000'001;
  const Payload next = average(weights(Numbers(size, 0)), {weights(Numbers(size, 1), 1), weights(Numbers(size, 5), 3)});
  CHECK(std::ranges::count(next.at("w").values<float>(), 4.0F) == size);
}

TEST_CASE("metrics are pooled by sample count") {
  const std::vector<Result> results{{.payload = {.samples = 10, .metrics = {{"accuracy", 1.0}}}},
                                    {.payload = {.samples = 90, .metrics = {{"accuracy", 0.5}}}},
                                    {.payload = {.samples = 0, .metrics = {{"accuracy", std::nan("")}}}}};
  CHECK(pool_metrics(results).at("accuracy") == doctest::Approx(0.55));
}

}  // namespace muster::test
