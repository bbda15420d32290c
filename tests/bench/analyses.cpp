#include "bench/figures.hpp"

namespace muster::bench {
namespace {

test::Json ask_statistician(const std::string& command, const std::string& folder) {
  const char* python = secure_getenv("MUSTER_STUDY_PYTHON");
  const std::filesystem::path script = std::filesystem::path(peers_script()).replace_filename("peer_statistics.py");
  return test::Json::parse(
      test::run_ok({.command = {python != nullptr ? python : "python3", "-B", script, command, folder}}));
}

}  // namespace

void analyses() {
  constexpr int sites = 4;
  test::Federation federation({.sites = sites, .server_yaml = "plugins: []", .start = false});
  const std::string folder = federation.folder();
  ask_statistician("make_rows", folder);
  federation.start("server");
  for (int site = 1; site <= sites; ++site) {
    const std::string name = fmt::format("site-{}", site);
    federation.configure(name, fmt::format("plugins: []\ndatasets: {{large: {{format: csv, train: {0}/large-{1}.csv}}, "
                                           "small: {{format: csv, train: {0}/small-{1}.csv}}}}",
                                           folder, site));
    federation.start(name);
  }
  federation.await_sites(sites);
  std::string terms = "x0";
  for (int column = 1; column < 20; ++column) terms += fmt::format(" + x{}", column);
  double last = 0;
  // Masked, and from submission to the end.
  const auto time_of = [&](const std::string& controller, const std::string& outcome, const std::string& dataset) {
    const auto job =
        federation.job(fmt::format("name: fit\nsites: {{min: 4}}\nserver: {{controllers: [{{{}, name: fit, formula: "
                                   "\"{} ~ {}\", secure_aggregation: {{threshold: 3}}}}]}}\n"
                                   "site: {{executors: [{{tasks: \"analysis.*\", type: analysis, dataset: {}}}]}}\n",
                                   controller, outcome, terms, dataset));
    test::Ran ran;
    const double time = fastest(2, [&] { ran = federation.admin({"job", "submit", job, "--wait"}); });
    if (ran.code != 0) throw Error(ran.err);
    const std::string table =
        read_text(federation.download(ran.out.substr(0, 12)).folder / "analyses/fit/coefficients.csv");
    last = std::stod(table.substr(table.find("x19,") + 4));
    return time;
  };
  const auto compare = [&](const std::string& peer, const test::Json& theirs, double ours, double least) {
    if (std::abs(theirs["last"].get<double>() - last) > 1e-6) throw Error(peer + " has another estimate");
    show(peer + " on the pooled rows", theirs["seconds"], "s");
    const double ratio = theirs["seconds"].get<double>() / ours;
    least > 0 ? reach("that, over Muster's", ratio, "x", least) : show("that, over Muster's", ratio, "x");
  };
  // Ten times the rows, and a sort of them.
  const double n_log_n = 10 * std::log(1e6) / std::log(1e5);

  const double few = time_of("type: glm, family: binomial", "sick", "small");
  const double logistic = time_of("type: glm, family: binomial", "sick", "large");
  show("a logistic fit of 1,000,000 x 20, 4 sites, masked", logistic, "s");
  const test::Json statsmodels = ask_statistician("logistic", folder);
  compare("statsmodels' GLM", statsmodels["GLM"], logistic, 2);
  compare("statsmodels' Logit", statsmodels["Logit"], logistic, 0);
  hold("the fit, over one of a tenth of the rows", logistic / few, "x", n_log_n);

  const double brief = time_of("type: cox", "Surv(days, died)", "small");
  const double cox = time_of("type: cox", "Surv(days, died)", "large");
  show("a Cox fit of as many, masked", cox, "s");
  compare("lifelines", ask_statistician("cox", folder), cox, 5);
  hold("the fit, over one of a tenth of the rows", cox / brief, "x", n_log_n);
}

}  // namespace muster::bench
