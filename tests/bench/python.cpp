#include <random>

#include "bench/figures.hpp"

namespace muster::bench {

void python_script() {
  constexpr int rounds = 12;
  constexpr int warm = 3;
  test::Federation federation(
      {.sites = 4,
       .site_yaml = fmt::format("plugins: []\npolicy: {{job_code: allow}}\npython: {:?}", test::python()),
       .server_yaml = "plugins: []"});
  const auto round_seconds = [&](const std::string& executor) {
    const std::filesystem::path job = federation.job(test::simple_job(executor, 4, rounds, 500'000));
    write_file(job / "scripts" / "add.py", std::string(R"(import muster.client as flare
flare.init()
while model := flare.receive():
    for values in model.params.values():
        values += 1
    flare.send(model)
)"));
    const std::string id = federation.submit(job, {"model.tensors=50"});
    federation.admin({"job", "wait", id});
    const test::Results results = federation.download(id);
    require_model(results, rounds);
    return seconds_per_round(results, warm);
  };
  const double shift = round_seconds("type: shift");
  const double script = round_seconds("type: python, script: scripts/add.py");
  show("a round of 100 MB, 4 sites, with shift", shift, "s");
  show("with a script that does the same", script, "s");
  hold("the script's round, over shift's", script / shift, "x", 1.25);
}

void sandbox() {
  constexpr int samples = 15'000;
  constexpr int rounds = 13;
  constexpr int warm = 2;
  const char* python = secure_getenv("MUSTER_FRAMEWORKS_PYTHON");
  if (python == nullptr) throw Error("set MUSTER_FRAMEWORKS_PYTHON, as `./dev` does");
  test::Federation federation({.sites = 1, .site_yaml = "plugins: []", .server_yaml = "plugins: []"});
  std::mt19937 random(std::random_device{}());
  std::string pixels(std::size_t{samples} * 784, 0);
  std::string labels(samples, 0);
  std::ranges::generate(pixels, random);
  std::ranges::generate(labels, [&] { return random() % 10; });
  write_file(federation.folder() / "x", test::idx_bytes({samples, 28, 28}, pixels));
  write_file(federation.folder() / "y", test::idx_bytes({samples}, labels));
  test::run_ok({.command = {"gzip", "-1", "x", "y"}, .folder = federation.folder()});
  const std::filesystem::path job = federation.folder() / "lightning";
  test::run_ok({.command = {test::program(), "job", "new", job, "--from", "lightning"}});

  std::array fastest{HUGE_VAL, HUGE_VAL};
  for (int run = 0; run < 6; ++run) {
    federation.configure("site-1", fmt::format("plugins: []\npython: {0:?}\npolicy: {{job_code: allow, sandbox: {1}}}\n"
                                               "datasets: {{fashion: {{format: idx, train: &rows {{images: {2}/x.gz, "
                                               "labels: {2}/y.gz}}, test: *rows}}}}",
                                               python, run % 2 == 1, federation.folder().string()));
    const std::string id =
        federation.submit(job, {"sites.min=1", fmt::format("server.controllers.0.rounds={}", rounds)});
    federation.admin({"job", "wait", id});
    const test::Results results = federation.download(id);
    if (results.summary["state"] != "completed") throw Error(results.summary["reason"].get<std::string>());
    fastest.at(run % 2) = std::min(fastest.at(run % 2), seconds_per_round(results, warm));
  }
  show("a round of the example lightning", fastest[0], "s");
  show("in the sandbox", fastest[1], "s");
  hold("in the sandbox, over without", fastest[1] / fastest[0], "x", 1.05);
}

}  // namespace muster::bench
