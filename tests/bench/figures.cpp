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

test::Json ask_peer(std::vector<std::string> arguments) {
  const char* python = secure_getenv("MUSTER_TEST_PYTHON");
  if (python == nullptr) throw Error("this benchmark needs the Python that `./dev bench` sets up");
  arguments.insert(arguments.begin(), {python, "-B", MUSTER_PEERS});
  return test::Json::parse(test::run_ok({.command = arguments}));
}

}  // namespace muster::bench
