#include <random>

#include <fmt/format.h>
#include <hwy/targets.h>
#include <sched.h>

#include <muster/testing.hpp>

#include "unit/property.hpp"
#include "unit/robust_reference.hpp"

namespace muster::test {
namespace {

using reference::Matrix;

constexpr std::array rules{"average_nan", "median", "averaged_median",  "trimmed_mean",     "krum",
                           "multi_krum",  "bulyan", "geometric_median", "centered_clipping"};

/// A server, with results whose values are cut into tensors of the given sizes.
struct Round {
  Round(const Matrix& rows, std::vector<std::size_t> cuts, DType type, double base = 0)
      : sizes(std::move(cuts)), dtype(type) {
    model = payload_of(Numbers(rows[0].size(), base));
    for (const Numbers& row : rows)
      results.push_back({.site = fmt::format("s{:03}", results.size()), .payload = payload_of(row)});
  }
  explicit Round(const Matrix& rows) : Round(rows, {rows[0].size()}, DType::f64) {}

  Payload payload_of(const Numbers& values) const {
    Payload payload;
    auto next = values.begin();
    for (const std::size_t size : sizes) {
      const auto first = std::exchange(next, next + static_cast<std::ptrdiff_t>(size));
      payload.tensors.push_back(tensor_of(fmt::format("t{}", payload.tensors.size()), dtype, {first, next}));
    }
    return payload;
  }
  static Numbers flat(const Payload& payload) {
    Numbers values;
    for (const Tensor& tensor : payload.tensors) std::ranges::copy(values_of(tensor), std::back_inserter(values));
    return values;
  }
  Numbers aggregate(const std::string& rule, std::size_t f, const std::string& more = "") {
    return flat(kit.make<Aggregator>(fmt::format("{{type: {}, f: {}, {}}}", rule, f, more))
                    ->aggregate(model, results, kit.context()));
  }

  std::vector<std::size_t> sizes;
  DType dtype;
  Payload model;
  std::vector<Result> results;
  TestKit kit{{.site = ""}};
};

Matrix noise(std::size_t rows, std::size_t columns, unsigned seed) {
  std::mt19937 random(seed);
  Matrix values(rows, Numbers(columns));
  for (Numbers& row : values) std::ranges::generate(row, [&] { return std::normal_distribution<double>()(random); });
  return values;
}

/// With a rule, its pre-step, the sizes, the dtype and the hostile values drawn at random.
void agrees_with_the_reference(int most_rows) {
  const std::string rule = rules.at(pick(0, rules.size() - 1));
  const auto dtype = static_cast<DType>(pick(0, 3));
  const std::size_t n = pick(3, most_rows);
  const std::size_t f =
      pick(0, static_cast<int>(rule == "bulyan" ? (n - 3) / 4 : (n - (rule.ends_with("krum") ? 3 : 1)) / 2));
  const std::vector<std::size_t> sizes{static_cast<std::size_t>(pick(0, 3)),
                                       static_cast<std::size_t>(pick(1, n < 20 ? 1200 : 70)), 1};
  Matrix rows = noise(n, sizes[0] + sizes[1] + 1, pick(0, 1'000'000));
  for (int spoilt = pick(0, static_cast<int>(f)); spoilt > 0; --spoilt)
    rows[pick(0, static_cast<int>(n) - 1)][pick(0, 1)] =
        std::array<double, 4>{NAN, HUGE_VAL, -HUGE_VAL, 6e4}.at(pick(0, 3));

  Round round(rows, sizes, dtype, dtype == DType::f32 ? 0 : 0.5);
  const double base = Round::flat(round.model)[0];
  for (std::size_t i = 0; i < n; ++i) {
    const bool is_difference = pick(0, 1) == 0;
    if (is_difference) round.results[i].payload.kind = PayloadKind::weight_diff;
    rows[i] = Round::flat(round.results[i].payload);
    for (double& value : rows[i]) value -= is_difference ? 0 : base;
  }
  // Where rounding to float32 between two steps could break a near-tie the other way, only float64 is compared.
  const int step = dtype == DType::f64 || rule == "median" || rule == "trimmed_mean" ? pick(0, f > 0 ? 2 : 1) : 0;
  if (step > 0) rows = step == 1 ? reference::clipped(rows, 3) : reference::nnm(rows, f);
  const Numbers expected = reference::apply(rule, rows, f);
  const Numbers got =
      round.aggregate(rule, f, std::array{"", "before: [{type: clip, norm: 3}]", "before: [{type: nnm}]"}.at(step));
  const double precision = std::array{1e-9, 2e-6, 1e-3, 8e-3}.at(static_cast<std::size_t>(dtype));
  RC_LOG() << rule << " n " << n << " f " << f << " step " << step << " " << to_string(dtype);
  std::size_t wrong = 0;
  for (std::size_t i = 0; i < got.size(); ++i)
    wrong += std::abs(got[i] - base - expected[i]) <= precision * (1 + std::abs(expected[i])) ? 0 : 1;
  RC_ASSERT(wrong == 0U);
}

}  // namespace

TEST_CASE("each rule gives the known answer for seven scalars, whatever samples they claim") {
  Round round({{0}, {1}, {4}, {9}, {15}, {22}, {100}});
  round.results.back().payload.samples = 1'000'000;
  const std::map<std::string, double> known{{"median", 9}, {"averaged_median", 8.5}, {"trimmed_mean", 10.2},
                                            {"krum", 4},   {"multi_krum", 3.5},      {"bulyan", 3.5}};
  for (const auto& [rule, value] : known) CHECK(round.aggregate(rule, 1).at(0) == doctest::Approx(value));
  CHECK_FAILS(round.aggregate("bulyan", 2), "needs 11 results, but there are 7");
  CHECK_FAILS(round.aggregate("krum", 1, "before: [{type: bucketing, size: 2}]"), "needs 9 results");
}

TEST_CASE("on each SIMD target, each rule agrees with its plain definition") {
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    CAPTURE(std::string(hwy::TargetName(target)));
    hwy::SetSupportedTargetsForTest(target);
    check_property([] { agrees_with_the_reference(12); }, 150);
    check_property([] { agrees_with_the_reference(200); }, 25);
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST_CASE("columns are sorted for every n from 3 to 200") {
  for (std::size_t n = 3; n <= 200; ++n) {
    const Matrix rows = noise(n, 9, n);
    CAPTURE(n);
    CHECK(Round(rows).aggregate("trimmed_mean", n / 3) == reference::apply("trimmed_mean", rows, n / 3));
  }
}

TEST_CASE("ties go to the earlier site") {
  CHECK(Round({{2, 0}, {1, 1}, {0, 2}}).aggregate("averaged_median", 1) == Numbers{1.5, 0.5});
  CHECK(Round({{5}, {4}, {9}}).aggregate("krum", 0) == Numbers{5});
}

TEST_CASE("distances stay accurate where updates nearly agree, and where their squares pass float32") {
  for (const auto& [centre, unit] : {std::pair(1024.0, 0x1p-12), std::pair(0.0, 0x1p100)}) {
    Matrix rows;
    for (const double offset : {0, 1, 4, 9, 15, 22, 100}) rows.emplace_back(3000, centre + (offset * unit));
    CHECK((Round(rows, {3000}, DType::f32).aggregate("krum", 1) == rows[2]));
  }
}

TEST_CASE("the result does not depend on the number of cores") {
  const Matrix rows = noise(7, 450'000, 1);
  cpu_set_t all;
  REQUIRE(sched_getaffinity(0, sizeof all, &all) == 0);
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  Round round(rows);
  const Numbers shared = round.aggregate("geometric_median", 1, "before: [{type: nnm}]");
  REQUIRE(sched_setaffinity(0, sizeof one, &one) == 0);
  CHECK((round.aggregate("geometric_median", 1, "before: [{type: nnm}]") == shared));
  REQUIRE(sched_setaffinity(0, sizeof all, &all) == 0);
}

TEST_CASE("centered clipping carries its centre over, and bucketing averages groups with NaN as zero") {
  Round round({{0.5}, {100}, {NAN}});
  CHECK(round.aggregate("centered_clipping", 1).at(0) == doctest::Approx(0.5));
  CHECK(round.aggregate("centered_clipping", 1).at(0) == doctest::Approx(0.5 + ((0 + 1 - 0.5) / 3)));
  CHECK(Round({{1}, {2}, {NAN}, {9}}).aggregate("average_nan", 0, "before: [{type: bucketing}]") == Numbers{3});
  const double bucket = Round({{1}, {10}, {100}, {1000}}).aggregate("median", 0, "before: [{type: bucketing}]").at(0);
  CHECK((bucket == 500.5 || bucket == 505 || bucket == 550));
}

TEST_CASE(
    "integers take the median, a lone site cannot withhold its way to a stall, and too many NaNs fail the round") {
  Round round({{1, 1}, {2, 2}, {3, 3}}, {1, 1}, DType::f32);
  round.model.tensors.push_back(tensor_of("count", DType::i64, {0}));
  for (std::size_t i = 0; i < 3; ++i)
    round.results[i].payload.tensors.push_back(tensor_of("count", DType::i64, {std::array{7.0, 1e15, 5.0}.at(i)}));
  CHECK(round.aggregate("trimmed_mean", 1) == Numbers{2, 2, 7});
  round.results[0].payload.tensors.erase(round.results[0].payload.tensors.begin());
  CHECK(round.aggregate("median", 1) == Numbers{3, 2, 7});
  round.results[1].payload.tensors.erase(round.results[1].payload.tensors.begin());
  CHECK(round.aggregate("median", 1) == Numbers{0, 2, 7});
  CHECK_THROWS_AS(Round({{NAN}, {NAN}, {1}}).aggregate("median", 1), RoundFailed);
}

TEST_CASE("attacks change the update as they say") {
  TestKit kit({});
  const Payload model = weights(Numbers(7000, 1));
  const auto attacked = [&](const std::string& entry) {
    return values_of(kit.filter("{type: attack." + entry + "}", weights(Numbers(7000, 3)), model).at("w"));
  };
  const auto nans = [](const Numbers& values) {
    return std::ranges::count_if(values, [](double value) { return std::isnan(value); });
  };
  CHECK((attacked("sign_flip, scale: 10") == Numbers(7000, -20)));
  CHECK(nans(attacked("nan")) == 7000);
  const Numbers lossy = attacked("lossy_link, loss: 0.3, chunk: 10");
  CHECK(nans(lossy) == doctest::Approx(2100).epsilon(0.2));
  CHECK(nans(lossy) % 10 == 0);
  CHECK(nans(lossy) + std::ranges::count(lossy, 2) == 7000);
  const Numbers gaussian = attacked("gaussian, sigma: 5");
  CHECK(std::inner_product(gaussian.begin(), gaussian.end(), gaussian.begin(), 0.0) / 7000 ==
        doctest::Approx(25).epsilon(0.05));
}

}  // namespace muster::test
