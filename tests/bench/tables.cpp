#include <muster/testing.hpp>

#include "bench/figures.hpp"

namespace muster::bench {
namespace {

struct Reading {
  double seconds = HUGE_VAL;
  double peak_bytes = 0;
};

/// The best of three, each in a new process, which has to load the reader's libraries too.
Reading read_elsewhere(const std::string& entry, const std::string& use) {
  Reading best;
  for (int turn = 0; turn < 3; ++turn) {
    const test::Ran ran =
        test::run({.command = {std::filesystem::read_symlink("/proc/self/exe"), "--read-table", entry, use}});
    if (ran.code != 0) throw Error(ran.err);
    const auto figures = test::Json::parse(ran.out);
    best = {std::min(best.seconds, figures[0].get<double>()),
            std::max(best.peak_bytes, figures[1].get<double>() * 1e6)};
  }
  return best;
}

}  // namespace

void read_table(const std::string& entry, const std::string& use) {
  TestKit kit({.datasets = "d: {format: csv, " + entry + "}"});
  DataSpec data{.use = use == "job" ? DataSpec::Use::job : DataSpec::Use::columns, .classes = {"0", "1"}};
  for (int column = 0; column < 9; ++column) data.columns.push_back(fmt::format("x{}", column));
  if (use != "job") data.columns.emplace_back("label");
  const double time = seconds([&] { kit.context().dataset("d").open("train", data); });
  fmt::print("[{}, {}]\n", time, peak_mb(getpid()));
}

void tables() {
  constexpr double cells = 50e6;
  const TemporaryFolder folder;
  const double arrow = ask_peer({"read_csv", folder.path()});
  const std::string large = fmt::format("train: {}/large.csv", folder.path().string());
  const Reading plain = read_elsewhere(large, "job");
  const Reading wide = read_elsewhere(large, "columns");
  const Reading mapped = read_elsewhere(large +
                                            ", where: x0 > -1.5 AND x1 < 2, columns: {x0: , x1: {na: [0]}, x2: {sql: "
                                            "x2 * 38.67}, x3: {sql: x3 - x4}, x4: , x5: , x6: , "
                                            "x7: , x8: , label: {values: {0: 1, 1: 0}}}",
                                        "job");
  const Reading small = read_elsewhere(fmt::format("train: {}/small.csv", folder.path().string()), "job");
  show("pyarrow's read_csv, 5,000,000 x 10", arrow, "s");
  show("the same table, for a model", plain.seconds, "s");
  hold("that, over pyarrow's", plain.seconds / arrow, "x", 1.5);
  hold("its peak memory, for each cell", plain.peak_bytes / cells, "bytes", 12);
  hold("in float64, over pyarrow's", wide.seconds / arrow, "x", 1.5);
  hold("its peak memory, for each cell", wide.peak_bytes / cells, "bytes", 12);
  hold("mapped and filtered, over pyarrow's", mapped.seconds / arrow, "x", 4);
  hold("its peak memory, for each cell", mapped.peak_bytes / cells, "bytes", 12);
  hold("the table, over a tenth of it", plain.seconds / small.seconds, "x", 11);
}

}  // namespace muster::bench
