#include <random>

#include <muster/testing.hpp>

#include "bench/figures.hpp"

namespace muster::bench {

void robust_rules() {
  constexpr int sites = 19;
  constexpr int hostile = 4;
  constexpr std::int64_t values = 5'000'000;
  const test::Json theirs = ask_peer({"byzfl", std::to_string(sites), std::to_string(hostile), std::to_string(values)});

  const Payload model{.tensors = {Tensor::zeros("w", DType::f32, {values})}};
  std::vector<Result> results;
  for (int site = 0; site < sites; ++site) {
    std::mt19937 random(site);
    std::normal_distribution<float> noise;
    Result& result = results.emplace_back(Result{.site = fmt::format("site-{:02}", site), .payload = model});
    for (float& value : result.payload.tensors[0].mutable_values<float>()) value = noise(random);
  }
  TestKit kit({.site = ""});
  const auto time = [&](const std::string& rule) {
    const auto aggregator = kit.make<Aggregator>(
        fmt::format("{{type: {}{}}}", rule, rule == "average" ? "" : fmt::format(", f: {}", hostile)));
    const double taken = fastest(5, [&] { aggregator->aggregate(model, results, kit.context()); });
    show(rule, taken * 1000, "ms");
    return taken;
  };
  for (const auto& [rule, back_ends] : theirs.items()) {
    const double ours = time(rule);
    for (const auto& [back_end, taken] : back_ends.items())
      show(fmt::format("{}: ByzFL on {}", rule, back_end), taken.get<double>() * 1000, "ms");
    reach(rule + ": speed over ByzFL's faster back end", std::ranges::min(back_ends).get<double>() / ours, "x", 10);
  }
  const double average = time("average");
  hold("bulyan, over average", time("bulyan") / average, "x", 8);
  for (const char* rule : {"krum", "geometric_median", "centered_clipping", "average_nan"}) time(rule);
}

}  // namespace muster::bench
