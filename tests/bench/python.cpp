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

}  // namespace muster::bench
