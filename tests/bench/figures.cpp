#include "bench/figures.hpp"

#include <cmath>
#include <cstdlib>

namespace muster::bench {
namespace {

int misses = 0;

void judge(const std::string& what, double value, const std::string& unit, const std::string& target, bool met) {
  fmt::print("  {:<58}{:>10.3f} {:<3} target {}: {}\n", what, value, unit, target, met ? "met" : "MISSED");
  if (!met) ++misses;
}

}  // namespace

void show(const std::string& what, double value, const std::string& unit) {
  fmt::print("  {:<58}{:>10.3f} {}\n", what, value, unit);
}

void hold(const std::string& what, double value, const std::string& unit, double most) {
  judge(what, value, unit, fmt::format("at most {:g}", most), value <= most);
}

void reach(const std::string& what, double value, const std::string& unit, double least) {
  judge(what, value, unit, fmt::format("at least {:g}", least), value >= least);
}

bool all_met() { return misses == 0; }

double fastest(int tries, const std::function<void()>& work) {
  double least = HUGE_VAL;
  for (int turn = 0; turn < tries; ++turn) least = std::min(least, seconds(work));
  return least;
}

void require_model(const test::Results& results, int rounds) {
  for (const Tensor& tensor : results.model().tensors)
    if (std::ranges::any_of(tensor.values<float>(), [&](float value) { return value != static_cast<float>(rounds); }))
      throw Error("the benchmark's job gave a wrong model: " + results.summary.dump());
}

double seconds_per_round(const test::Results& results, int warm) {
  return (results.rounds.back()["ended_s"].get<double>() - results.rounds.at(warm - 1)["ended_s"].get<double>()) /
         static_cast<double>(std::ssize(results.rounds) - warm);
}

std::string peers_script() { return MUSTER_PEERS; }

test::Json ask_peer(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), {test::python(), "-B", MUSTER_PEERS});
  return test::Json::parse(test::run_ok({.command = arguments}));
}

}  // namespace muster::bench
