#include <cmath>
#include <numeric>
#include <thread>

#include <muster/privacy.hpp>
#include <muster/testing.hpp>

#include "core/base/file.hpp"
#include "site/release/privacy_ledger.hpp"
#include "support/check.hpp"

namespace muster::test {

using doctest::Approx;

TEST_CASE("noise is calibrated and composed as the analytic Gaussian mechanism has it") {
  CHECK(1 / gaussian_mu(1, 1e-5) == Approx(3.730632).epsilon(2e-7));
  CHECK(1 / gaussian_mu(8, 1e-5) == Approx(0.600229).epsilon(1e-6));
  CHECK(gaussian_epsilon(std::sqrt(10) / 3.730632, 1e-5) == Approx(3.618592).epsilon(3e-7));
  for (const double epsilon : {1e-3, 1.0, 700.0, 1e6})
    CHECK(gaussian_epsilon(gaussian_mu(epsilon, 1e-9), 1e-9) == Approx(epsilon).epsilon(1e-9));
  CHECK(gaussian_epsilon(0, 1e-5) == 0);
}

TEST_CASE("gaussian_dp clips the update, and adds fresh normal noise of the calibrated deviation") {
  TestKit kit({});
  constexpr std::size_t size = 400'001;
  const Payload model = weights(Numbers(size, 5));
  const std::string entry = "{type: gaussian_dp, clip: 2, epsilon: 1, delta: 1e-5}";
  const Numbers noisy = values_of(kit.filter(entry, model, model).at("w"));
  std::array<double, 5> moments{};
  for (const double value : noisy)
    for (int power = 1; power <= 4; ++power) moments.at(power) += std::pow((value - 5) / (2 * 3.730632), power) / size;
  // Six standard errors each.
  CHECK(std::abs(moments[1]) < 0.0095);
  CHECK(std::abs(std::sqrt(moments[2]) - 1) < 0.0068);
  CHECK(std::abs(moments[4] - 3) < 0.093);
  CHECK((values_of(kit.filter(entry, model, model).at("w")) != noisy));

  Payload result = weights({4, 1});
  result.tensors.insert(result.tensors.end(),
                        {tensor_of("control/w", DType::f32, {4, 0}), tensor_of("n", DType::i64, {7})});
  Payload received = weights({1, 1});
  received.tensors.push_back(tensor_of("control/w", DType::f32, {0, 0}));
  const Payload clipped = kit.filter("{type: gaussian_dp, clip: 1, noise_multiplier: 1e-6}", result, received);
  CHECK(values_of(clipped.at("w"))[0] == Approx(1.6).epsilon(1e-4));
  CHECK(values_of(clipped.at("control/w"))[0] == Approx(0.8).epsilon(1e-4));
  CHECK(values_of(clipped.at("n")) == Numbers{7});
  CHECK_FAILS(kit.make<Filter>("{type: gaussian_dp, clip: 1}"), "needs \"epsilon\"");
  CHECK_FAILS(kit.filter(entry, weights({NAN}), weights({0})), "NaN");
}

TEST_CASE("percentile zeroes the changes under the percentile and clips the rest") {
  // NumPy's 30th percentile of the magnitudes is 1.2.
  CHECK(values_of(TestKit({})
                      .filter("{type: percentile, percentile: 30, gamma: 3}", weights({10.5, 9, 12, 6, 18}),
                              weights(Numbers(5, 10)))
                      .at("w")) == Numbers{10, 10, 12, 7, 13});
}

TEST_CASE("a ledger lets concurrent jobs spend just the budget, and keeps a result only with its charge") {
  const TemporaryFolder folder;
  const Budgets budgets{{"d", {3.6186, 1e-5}}};
  const auto ledger = [&](int job) {
    return PrivacyLedger(folder.path() / "ledger", std::to_string(job), folder.path() / std::to_string(job));
  };
  const auto task = [](int number) {
    proto::Task made;
    made.set_key(std::to_string(number));
    return made;
  };
  const auto charge = [&](int job, int number) {
    Answer answer{.tensors = std::string("noise")};
    ledger(job).charge(task(number), {GaussianNoise{gaussian_mu(1, 1e-5), 1e-5}, {"d"}, budgets}, answer);
  };
  std::atomic<int> released = 0;
  {
    std::vector<std::jthread> workers(4);
    for (int job = 0; job < 4; ++job) {
      workers[job] = std::jthread([&, job] {
        try {
          for (int number = 0; number < 20; ++number, ++released) charge(job, number);
        } catch (const PolicyRefusal&) {
          return;
        }
      });
    }
  }
  CHECK(released == 10);
  CHECK(ledger(0).epsilon_spent("d", budgets.at("d")) == Approx(3.618592));
  int stored = 0;
  for (int key = 0; key < 80; ++key) stored += ledger(key % 4).find(task(key / 4)) ? 1 : 0;
  CHECK(stored == 10);
  write_file(folder.path() / "ledger/ledger.json", std::string("{\"format\": 1"));
  CHECK_FAILS(charge(5, 0), "is damaged");
  write_file(folder.path() / "ledger/ledger.json", std::string("{\"format\": 3}"));
  CHECK_FAILS(charge(5, 0), "has format 3");
}

TEST_CASE("the accountant for records lies between the loss distribution's epsilon and 1% over Rényi DP's") {
  struct Known {
    RecordNoise noise;
    double by_renyi;
    double least;
  };
  // From Google's dp-accounting 0.6.0.
  for (const auto& [noise, by_renyi, least] : {Known{{2048.0 / 60000, 2.15, 1171}, 2.6043, 2.3884},
                                               {{8192.0 / 60000, 4.05, 292}, 2.6474, 2.4300},
                                               {{512.0 / 60000, 1.23, 4687}, 2.5808, 2.3633},
                                               {{240.0 / 60000, 1.1, 15000}, 2.5029, 2.2955}}) {
    const double epsilon = record_epsilon({&noise, 1}, 1e-5);
    CHECK(epsilon >= least);
    CHECK(epsilon == Approx(by_renyi).epsilon(1e-4));
    CHECK(multiplier_for(by_renyi + 1e-4, noise) == Approx(noise.multiplier));
  }
}

TEST_CASE("a ledger adds up a record's cost over jobs and kinds of noise, and keeps format 1 until it has such noise") {
  const TemporaryFolder folder;
  const Budgets budgets{{"d", {4, 1e-5, true}}};
  const auto charge = [&](const char* job, std::optional<GaussianNoise> noise, std::vector<RecordNoise> records) {
    Answer answer{.tensors = std::string("noise")};
    PrivacyLedger(folder.path(), job, folder.path() / job)
        .charge({}, {noise, {"d"}, budgets, {}, std::move(records)}, answer);
    return answer.message.privacy();
  };
  const auto ledger = [&] { return read_text(folder.path() / "ledger.json"); };
  const proto::Spending first = charge("a", GaussianNoise{gaussian_mu(1, 1e-5), 1e-5}, {});
  CHECK(first.epsilon() == Approx(1));
  CHECK(first.record().epsilon() == Approx(2.16).epsilon(0.002));
  CHECK(ledger().find("\"format\": 1") != std::string::npos);
  CHECK(ledger().find("records") == std::string::npos);

  const RecordNoise half{8192.0 / 60000, 4.05, 146};
  charge("b", {}, {half});
  const proto::Spending second = charge("b", {}, {half});
  CHECK(std::isinf(second.epsilon()));
  CHECK(second.record().epsilon() == Approx(2.6474).epsilon(1e-4));
  CHECK(second.datasets(0).epsilon() > 3.3);
  const std::string before = ledger();
  CHECK(before.find("\"format\": 2") != std::string::npos);
  CHECK_FAILS(charge("c", {}, {half, half}), "would be exceeded");
  CHECK(ledger() == before);
}

}  // namespace muster::test
