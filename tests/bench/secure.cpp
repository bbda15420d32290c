#include "bench/figures.hpp"

namespace muster::bench {
namespace {

std::string secure_among(int sites) {
  return fmt::format("server.controllers.0.secure_aggregation={{threshold: {}}}", (sites / 2) + 1);
}

void require_mean(const test::Results& results, int rounds) {
  if (std::ranges::any_of(test::values_of(results.model().at("t0")),
                          [&](double value) { return std::abs(value - rounds) > 1e-5 * rounds; }))
    throw Error("the benchmark's job gave a wrong model: " + results.summary.dump());
}

}  // namespace

void secure_rounds() {
  constexpr int rounds = 30;
  test::Federation federation({.sites = 8, .site_yaml = "plugins: []", .server_yaml = "plugins: []"});
  const auto round_ms = [&](const test::Names& overrides) {
    const test::Results results = federation.run_job(test::simple_job("type: shift", 8, rounds, 1'000'000), overrides);
    require_mean(results, rounds);
    return 1000 * seconds_per_round(results, 5);
  };
  const double plain = round_ms({});
  const double secure = round_ms({secure_among(8), "server.controllers.0.quorum=all"});
  show("a plain round of 1,000,000 values, 8 sites", plain, "ms");
  show("a secure one", secure, "ms");
  hold("the secure round, over the plain one", secure / plain, "x", 3);

  const std::filesystem::path out = federation.folder() / "hundred";
  const double time = seconds([&] {
    test::run_ok({{test::program(), "simulate", federation.job(test::simple_job("type: shift", 100, 1, 1'000'000)),
                   "--sites", "100", "--set", secure_among(100), "--out", out}});
  });
  require_mean(test::Results(out), 1);
  show("a secure round of 100 simulated sites, from start to exit", time, "s");
}

}  // namespace muster::bench
