// The examples for slow sites and for slow links, each beside plain averaging, on Fashion-MNIST.

#include <fmt/format.h>

#include "bench/figures.hpp"

namespace muster::bench {
namespace {

namespace fs = std::filesystem;

/// An example job, on the demo's data.
class Experiment {
 public:
  Experiment(const std::string& example, const test::Names& split) {
    const fs::path& here = folder_.path();
    test::run_ok({.command = {test::program(), "demo", "--out", here / "demo"}});
    test::run_ok({.command = {test::program(), "job", "new", here / "job", "--from", example}});
    test::Names command{test::program(), "data",    "split", here / "demo/by-hand/site.yml",
                        "--dataset",     "fashion", "--out", here / "sites"};
    command.insert(command.end(), split.begin(), split.end());
    test::run_ok({.command = command});
  }

  test::Results run(const test::Names& overrides, int workers) const {
    const fs::path& here = folder_.path();
    test::Names command{test::program(), "simulate",
                        here / "job",    "--sites",
                        here / "sites",  "--out",
                        here / "out",    "--overwrite",
                        "--workers",     std::to_string(workers),
                        "--plugins",     test::test_plugin("probe")};
    for (const std::string& override : overrides) command.insert(command.end(), {"--set", override});
    test::run_ok({.command = command});
    return test::Results(here / "out");
  }

 private:
  TemporaryFolder folder_;
};

double accuracy_of(const test::Results& results) {
  return 100 * results.summary["metrics"]["test"]["accuracy"].get<double>();
}

}  // namespace

void slow_sites() {
  const Experiment experiment("slow-sites", {"--sites", "10", "--dirichlet", "0.3"});
  // Ten sites share two cores, so a task is mostly a wait. With 130 ms of work, it is five times as long at two of
  // them.
  const std::string pace =
      "site.task_result_filters=[{type: probe.slow, tasks: train, delay: 400ms}, {type: probe.slow, tasks: train, "
      "sites: [site-3, site-7], delay: 2100ms}]";
  const auto training_time = [](const test::Results& results) {
    // The first round also starts the workers, and the last has the evaluation.
    test::Results middle = results;
    middle.rounds.pop_back();
    return seconds_per_round(middle, 1) * static_cast<double>(results.rounds.size());
  };
  std::array<double, 2> accuracy{};
  std::array<double, 2> time{};
  double least_share = 100;
  for (int seed = 1; seed <= 3; ++seed) {
    const std::string seeded = fmt::format("seed={}", seed);
    const std::array runs{
        experiment.run({seeded, pace,
                        "server.controllers.0={type: fedavg, rounds: 20, quorum: all, evaluate: {test: {every: 20}}}"},
                       10),
        experiment.run({seeded, pace}, 10)};
    for (std::size_t i = 0; i < runs.size(); ++i) {
      show(fmt::format("seed {}: {}'s accuracy, after {:.1f} s", seed, i == 0 ? "fedavg" : "fedbuff",
                       training_time(runs.at(i))),
           accuracy_of(runs.at(i)), "%");
      accuracy.at(i) += accuracy_of(runs.at(i)) / 3;
      time.at(i) += training_time(runs.at(i));
    }
    for (const test::Json& site : runs[1].summary["shares"])
      least_share = std::min(least_share, 100 * site["share"].get<double>());
  }
  reach("fedbuff's mean accuracy, less fedavg's", accuracy[1] - accuracy[0], "", 0);
  hold("its time, over fedavg's", time[1] / time[0], "x", 0.5);
  reach("the least share of any site", least_share, "%", 0.01);
}

void diloco() {
  const Experiment experiment("diloco", {"--sites", "4"});
  const auto bytes_of = [](const test::Results& results) {
    double bytes = 0;
    for (const test::Json& round : results.rounds)
      bytes += round["bytes"]["down"].get<double>() + round["bytes"]["up"].get<double>();
    return bytes;
  };
  const test::Results rare = experiment.run({}, 4);
  const test::Results every_step =
      experiment.run({"compression=null", "site.executors.0.steps=1",
                      "server.controllers.0={type: fedavg, rounds: 3000, evaluate: {test: {every: 3000}}}"},
                     4);
  show("DiLoCo's accuracy", accuracy_of(rare), "%");
  show("that of averaging after each of as many steps", accuracy_of(every_step), "%");
  hold("the points that DiLoCo loses", accuracy_of(every_step) - accuracy_of(rare), "", 1);
  hold("its bytes, over those of averaging", 100 * bytes_of(rare) / bytes_of(every_step), "%", 1);
}

}  // namespace muster::bench
