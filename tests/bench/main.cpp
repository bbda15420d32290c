// Measures Muster against its targets. Speeds are ratios to what the same machine does in the same run.

#include <ranges>
#include <set>
#include <thread>

#include <fmt/ranges.h>

#include "bench/figures.hpp"
#include "core/base/memory.hpp"

namespace muster::bench {
namespace {

using test::Federation;

struct Rounds {
  double seconds_each = 0;
  double server_mb = 0;
  double agent_mb = 0;
  double worker_mb = 0;
};

/// The time from one commit to the next, as an admin sees it, after `warm` rounds.
Rounds run_rounds(int sites, int tensors, std::int64_t values, int warm, int timed) {
  Federation federation({.sites = sites, .site_yaml = "plugins: []", .server_yaml = "plugins: []"});
  const int total = warm + timed + 1;
  const std::string id = federation.submit(federation.job(test::simple_job("type: shift", sites, total, values)),
                                           {fmt::format("model.tensors={}", tensors)});
  const auto reach = [&](int round) {
    while (true) {
      const test::Json status = federation.status(id);
      if (status["round"] >= round) return status["round"].get<int>();
      if (status["state"] == "failed") throw Error(status.dump());
      std::this_thread::sleep_for(Duration(20));
    }
  };
  const int agent = federation.process("site-1").id();
  reach(1);
  const int worker = test::children_of(agent).at(0);
  const int first = reach(warm);
  int last = 0;
  Rounds measured{.seconds_each = seconds([&] { last = reach(total - std::max(1, timed / 20)); })};
  measured.seconds_each /= last - first;
  measured.worker_mb = peak_mb(worker);
  federation.await_end(id);
  measured.server_mb = peak_mb(federation.process("server").id());
  measured.agent_mb = peak_mb(agent);
  require_model(federation.download(id), total);
  return measured;
}

void show_site(const Rounds& rounds) {
  show("a site's peak memory: agent", rounds.agent_mb, "MB");
  show("a site's peak memory: worker", rounds.worker_mb, "MB");
}

void small_round() {
  const Federation kits({.sites = 1, .start = false});
  const double request = bare_request(kits);
  const double sync = small_sync(kits.folder());
  const double transfer = bare_transfer(kits, 4, 40'000);
  const Rounds rounds = run_rounds(4, 1, 10'000, 200, 2000);
  show("a bare TLS request", request * 1000, "ms");
  show("a small sync", sync * 1000, "ms");
  show("a bare TLS transfer of the same bytes", transfer * 1000, "ms");
  show("a round of 10,000 values, 4 sites", rounds.seconds_each * 1000, "ms");
  hold("the round, over 20 requests and 6 syncs", rounds.seconds_each / ((20 * request) + (6 * sync)), "x", 1);
  show("the server's peak memory", rounds.server_mb, "MB");
  show_site(rounds);
}

void large_round() {
  const double transfer = bare_transfer(Federation({.sites = 1, .start = false}), 4, 100'000'000);
  const TemporaryFolder folder;
  const Blob model(std::string(100'000'000, 'm'));
  int files = 0;
  const double write = fastest(3, [&] {
    const File file = File::create(folder.path() / std::to_string(++files));
    file.write_whole(model);
    file.sync();
  });
  const Rounds four = run_rounds(4, 50, 500'000, 2, 10);
  const Rounds eight = run_rounds(8, 50, 500'000, 2, 3);
  show("a bare TLS transfer of the same bytes", transfer, "s");
  show("a round of 100 MB, 4 sites", four.seconds_each, "s");
  hold("the round, over the bare transfer", four.seconds_each / transfer, "x", 3);
  show("a synced write of the model", write, "s");
  hold("the round, over the transfer and the write", four.seconds_each / (transfer + write), "x", 1.4);
  show("a round of 100 MB, 8 sites", eight.seconds_each, "s");
  hold("the server's peak memory, 4 sites", four.server_mb, "MB", 256);
  hold("the server's peak memory, 8 sites", eight.server_mb, "MB", 256);
  show_site(four);
}

void abort_training() {
  Federation federation({.sites = 4, .start = false});
  federation.start("server");
  for (int site = 1; site <= 4; ++site) {
    const std::string name = fmt::format("site-{}", site);
    test::write_squares(federation.kit(name), 2000, site);
    federation.start(name);
  }
  const std::string id =
      federation.submit(federation.job(test::simple_job("type: torch.trainer, dataset: squares, epochs: 100000", 4)),
                        {"model={type: torch.mlp, layers: [64, 2000, 4]}"});
  federation.await(id, "all sites train", [](const test::Json& job) {
    return std::ranges::count_if(job["tasks"], [](const test::Json& task) { return task["progress"] > 0; }) == 4;
  });
  std::vector<int> workers;
  for (int site = 1; site <= 4; ++site)
    workers.push_back(test::children_of(federation.process(fmt::format("site-{}", site)).id()).at(0));
  const double time = seconds([&] {
    federation.admin({"job", "abort", id});
    test::wait_until("the workers have gone",
                     [&] { return std::ranges::none_of(workers, [](int worker) { return peak_mb(worker) > 0; }); });
  });
  hold("from `job abort` until 4 training workers have exited", time, "s", 1);
}

/// Returns the wall time, and the sum of each process's peak memory.
std::pair<double, double> simulate(int sites, int rounds) {
  const TemporaryFolder folder;
  write_file(folder.path() / "job" / "job.yml", test::simple_job("type: shift", sites, rounds, 10'000));
  std::map<int, double> peaks;
  const double time = seconds([&] {
    Process process({.command = {test::program(), "simulate", folder.path() / "job", "--sites", std::to_string(sites),
                                 "--out", folder.path() / "out"},
                     .out = folder.path() / "log",
                     .err = folder.path() / "log"});
    while (!process.wait_for(Duration(50))) {
      std::vector<int> family = test::children_of(process.id());
      family.push_back(process.id());
      for (const int member : family) peaks[member] = std::max(peaks[member], peak_mb(member));
    }
  });
  require_model(test::Results(folder.path() / "out"), rounds);
  double total = 0;
  for (const auto& [member, peak] : peaks) total += peak;
  return {time, total};
}

void simulation() {
  constexpr int rounds = 5;
  show("10 sites, 5 rounds, from start to exit", simulate(10, rounds).first, "s");
  for (const int sites : {1000, 10'000}) {
    const auto [time, memory] = simulate(sites, rounds);
    hold(fmt::format("{} sites, per site and round, start-up included", sites), time * 1000 / sites / rounds, "ms", 1);
    if (sites == 1000)
      hold("1000 sites, peak memory of all processes", memory, "MB", 250);
    else
      show("10000 sites, peak memory of all processes", memory, "MB");
  }
}

}  // namespace
}  // namespace muster::bench

int main(int count, char** words) {
  namespace bench = muster::bench;
  // As the command does, for the components that are timed in this process.
  muster::reuse_freed_memory();
  // A log then has each figure as soon as it is measured.
  setlinebuf(stdout);
  const std::vector<std::pair<std::string, void (*)()>> all{
      {"small", bench::small_round},    {"large", bench::large_round},
      {"abort", bench::abort_training}, {"simulate", bench::simulation},
      {"training", bench::training},    {"robust", bench::robust_rules},
      {"boosting", bench::boosting},    {"secure", bench::secure_rounds},
      {"edges", bench::many_sites},     {"python", bench::python_script},
      {"queue", bench::long_queue},     {"sparse", bench::sparse_updates},
      {"tables", bench::tables},        {"analyses", bench::analyses},
      {"sandbox", bench::sandbox},      {"private", bench::private_training},
      {"huge", bench::huge_model},      {"frozen", bench::frozen_model},
      {"far", bench::far_sites},        {"slow", bench::slow_sites},
      {"diloco", bench::diloco},        {"many-trees", bench::many_trees},
      {"far-trees", bench::far_trees}};
  const std::set<std::string> chosen(words + 1, words + count);
  try {
    if (count == 4 && std::string_view(words[1]) == "--read-table") {
      bench::read_table(words[2], words[3]);
      return 0;
    }
    if (count == 3 && std::string_view(words[1]) == "--relay") {
      bench::relay(words[2]);
      return 0;
    }
    for (const std::string& name : chosen)
      if (std::ranges::none_of(all, [&](const auto& entry) { return entry.first == name; }))
        throw muster::Error(
            fmt::format("there is no benchmark \"{}\"; choose from {}", name, fmt::join(std::views::keys(all), ", ")));
    for (const auto& [name, measure] : all) {
      if (!chosen.empty() && !chosen.contains(name)) continue;
      fmt::print("{}\n", name);
      measure();
    }
  } catch (const std::exception& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return 2;
  }
  return bench::all_met() ? 0 : 1;
}
