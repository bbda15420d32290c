#include "bench/figures.hpp"

namespace muster::bench {

void boosting() {
  constexpr int sites = 4;
  test::Federation federation({.sites = sites, .server_yaml = "plugins: []", .start = false});
  const std::string folder = federation.folder();
  ask_peer({"make_rows", folder});
  federation.start("server");
  for (int site = 1; site <= sites; ++site) {
    const std::string name = fmt::format("site-{}", site);
    federation.configure(
        name, fmt::format("plugins: []\ndatasets: {{rows: {{format: parquet, train: {}/{}.parquet}}}}", folder, site));
    federation.start(name);
  }
  federation.await_sites(sites);
  const auto job = federation.job(R"(name: trees
sites: {min: 4}
server: {controllers: [{type: boosting, rounds: 100, params: {objective: "binary:logistic", max_depth: 6}}]}
site: {executors: [{tasks: "boost.*", type: boosting, dataset: rows}]}
)");
  test::Ran ran;
  const double ours = seconds([&] { ran = federation.admin({"job", "submit", job, "--wait"}); });
  if (ran.code != 0) throw Error(ran.err);
  const test::Results results = federation.download(ran.out.substr(0, 12));
  std::size_t bytes = 0;
  for (const test::Json& round : results.rounds) bytes += round["bytes"]["up"].get<std::size_t>();
  // A bare transfer goes both ways, and histograms only one.
  const double transfer = bare_transfer(federation, sites, bytes / sites / 2);
  const test::Json stock = ask_peer({"pooled_trees", folder});
  const test::Json old = ask_peer({"federated_trees", folder});

  show("100 trees on 1,000,000 x 28, 4 sites", ours, "s");
  show("its training log loss", results.summary["metrics"]["train"]["logloss"], "");
  show("stock XGBoost on the pooled rows", stock["seconds"], "s");
  show("its training log loss", stock["logloss"], "");
  show(fmt::format("a bare TLS transfer of the histograms' {} MB", bytes / 1'000'000), transfer, "s");
  hold("the job, over stock XGBoost plus that transfer", ours / (stock["seconds"].get<double>() + transfer), "x", 1.5);
  show("the federated mode of XGBoost 3.2", old["seconds"], "s");
  show("its training log loss", old["logloss"], "");
  hold("the job, over that", ours / old["seconds"].get<double>(), "x", 1);
}

}  // namespace muster::bench
