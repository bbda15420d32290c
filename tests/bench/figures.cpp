#include "bench/figures.hpp"

#include <cmath>
#include <cstdlib>
#include <thread>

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

void require_values(const Tensor& tensor, double expected) {
  std::vector<double> block;
  for (std::size_t first = 0; first < tensor.size(); first += block.size()) {
    block.resize(std::min<std::size_t>(tensor.size() - first, 65536));
    tensor.read(first, block);
    if (!std::ranges::all_of(
            block, [&](double value) { return std::abs(value - expected) <= 1e-6 * std::min(expected, 100.0); }))
      throw Error(fmt::format("the benchmark's job gave a wrong model: \"{}\" is not all {}", tensor.name(), expected));
  }
}

void require_model(const test::Results& results, double expected) {
  if (results.summary["state"] != "completed") throw Error("the benchmark's job has failed: " + results.summary.dump());
  for (const Tensor& tensor : results.model().tensors) require_values(tensor, expected);
}

void await_long_job(test::Federation& federation, const std::string& id, const std::function<void()>& look) {
  for (const Instant end = Clock::now() + std::chrono::hours(1); Clock::now() < end; look()) {
    if (const test::Json state = federation.status(id)["state"]; state != "running" && state != "queued") return;
    std::this_thread::sleep_for(Duration(200));
  }
  throw Error("the benchmark's job has not ended in an hour");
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
