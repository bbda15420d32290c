#include <fstream>
#include <random>

#include "bench/figures.hpp"
#include "support/long_link.hpp"

namespace muster::bench {
namespace {

constexpr int tree_sites = 4;
constexpr const char* no_masks = "server.controllers.0.secure_aggregation=false";

std::string trees_job(int rounds) {
  return fmt::format(R"(name: trees
sites: {{min: 4}}
server: {{controllers: [{{type: boosting, rounds: {}, params: {{objective: "binary:logistic", max_depth: 6}}}}]}}
site: {{executors: [{{tasks: "boost.*", type: boosting, dataset: rows}}]}}
)",
                     rounds);
}

/// `dataset` gives each site's entry, by its number. The sites dial `port`.
void start_tree_sites(test::Federation& federation, std::uint16_t port,
                      const std::function<std::string(int)>& dataset) {
  federation.start("server");
  for (int site = 1; site <= tree_sites; ++site) {
    const std::string name = fmt::format("site-{}", site);
    federation.configure(name, fmt::format("plugins: []\ndatasets: {{rows: {}}}", dataset(site)));
    federation.redirect(name, port);
    federation.start(name);
  }
  federation.await_sites(tree_sites);
}

/// 5,000 rows of 8 columns with 32 values each. Their labels are noise, so that trees stay full however many there are.
std::string noisy_rows(const std::filesystem::path& folder, int site) {
  std::mt19937 random(site);
  std::string text;
  for (int row = 0; row < 5000; ++row) {
    text += std::to_string(random() % 2);
    for (int column = 0; column < 8; ++column) text += fmt::format(" {}:{}", column, random() % 32);
    text += "\n";
  }
  write_file(folder / std::to_string(site), text);
  return fmt::format("{{format: libsvm, train: {}/{}}}", folder.string(), site);
}

struct Grown {
  double seconds = 0;
  test::Results results;

  std::string model() const { return read_text(results.folder / "model.json", -1); }
  double bytes_up() const {
    double bytes = 0;
    for (const test::Json& round : results.rounds) bytes += round["bytes"]["up"].get<double>();
    return bytes;
  }
};

Grown grow_trees(test::Federation& federation, int rounds, const test::Names& overrides) {
  test::Names command{"job", "submit", federation.job(trees_job(rounds)), "--wait"};
  for (const std::string& change : overrides) command.insert(command.end(), {"--set", change});
  test::Ran ran;
  const double time = seconds([&] { ran = federation.admin(command); });
  if (ran.code != 0) throw Error(ran.err);
  return {time, federation.download(ran.out.substr(0, 12))};
}

/// What the process has given the kernel to write to storage.
double bytes_written_by(int process) {
  std::ifstream counters(fmt::format("/proc/{}/io", process));
  std::string name;
  for (double value = 0; counters >> name >> value;)
    if (name == "write_bytes:") return value;
  throw Error("this kernel does not count a process's writes");
}

}  // namespace

void boosting() {
  test::Federation federation({.sites = tree_sites, .server_yaml = "plugins: []", .start = false});
  const std::string folder = federation.folder();
  ask_peer({"make_rows", folder});
  start_tree_sites(federation, federation.port(),
                   [&](int site) { return fmt::format("{{format: parquet, train: {}/{}.parquet}}", folder, site); });
  const Grown plain = grow_trees(federation, 100, {no_masks});
  const Grown masked = grow_trees(federation, 100, {});
  if (plain.model() != masked.model()) throw Error("the masks have changed the trees");
  const test::Json stock = ask_peer({"pooled_trees", folder});
  const test::Json old = ask_peer({"federated_trees", folder});

  show("100 trees on 1,000,000 x 28, 4 sites", plain.seconds, "s");
  show("the same with masks", masked.seconds, "s");
  show("its training log loss", plain.results.summary["metrics"]["train"]["logloss"], "");
  show("stock XGBoost on the pooled rows", stock["seconds"], "s");
  show("its training log loss", stock["logloss"], "");
  hold("the job without masks, over stock XGBoost", plain.seconds / stock["seconds"].get<double>(), "x", 0.6);
  hold("the job with masks, over stock XGBoost", masked.seconds / stock["seconds"].get<double>(), "x", 0.75);
  show("what the sites send without masks", plain.bytes_up() / 1e6, "MB");
  // Masked histograms have the 16 bytes for each bin that all had in release 1.
  show("what they send with masks", masked.bytes_up() / 1e6, "MB");
  hold("the first over the second", 100 * plain.bytes_up() / masked.bytes_up(), "%", 55);
  show("the federated mode of XGBoost 3.2", old["seconds"], "s");
  show("its training log loss", old["logloss"], "");
  hold("the job with masks, over that", masked.seconds / old["seconds"].get<double>(), "x", 1);
}

void many_trees() {
  test::Federation federation({.sites = tree_sites, .server_yaml = "plugins: []", .start = false});
  start_tree_sites(federation, federation.port(), std::bind_front(noisy_rows, federation.folder()));
  std::vector<std::pair<double, double>> each;
  for (const int trees : {200, 2000}) {
    const double before = bytes_written_by(federation.process("server").id());
    const Grown grown = grow_trees(federation, trees, {});
    const double written = bytes_written_by(federation.process("server").id()) - before;
    // The first round agrees on the bins, which would flatter the longer job.
    each.emplace_back(seconds_per_round(grown.results, 1), written / trees);
    show(fmt::format("{} trees: the time for each", trees), 1000 * each.back().first, "ms");
    show("the server's writes for each", each.back().second / 1e3, "kB");
    show("the model", static_cast<double>(grown.model().size()) / 1e6, "MB");
  }
  hold("the time for each of 2,000, over that of 200", each[1].first / each[0].first, "x", 1.2);
  hold("the same for the writes", each[1].second / each[0].second, "x", 1.2);
}

void far_trees() {
  constexpr test::LongLink::Shape shape;
  test::Federation federation({.sites = tree_sites, .server_yaml = "plugins: []", .start = false});
  const test::LongLink link(federation.port(), shape);
  start_tree_sites(federation, link.port(), std::bind_front(noisy_rows, federation.folder()));
  for (const bool masked : {false, true}) {
    const double time =
        seconds_per_round(grow_trees(federation, 10, masked ? test::Names() : test::Names{no_masks}).results, 2);
    hold(fmt::format("round trips for a tree of depth 6{}", masked ? ", with masks" : ""),
         time / std::chrono::duration<double>(shape.round_trip).count(), "", masked ? 12 : 8);
  }
}

}  // namespace muster::bench
