// Hostile sites in real jobs, and sweeps. `shift` makes each honest update a known number.

#include <csignal>

#include "support/check.hpp"
#include "support/federation.hpp"

namespace muster::test {
namespace {

namespace fs = std::filesystem;

/// Site N adds N.
std::string job_of(int sites, const std::string& options, const std::string& filters = "") {
  std::string job = fmt::format(
      "name: j\nsites: {{min: {}}}\nmodel: {{type: zeros, values: 4}}\n"
      "server: {{controllers: [{{type: fedavg, rounds: 1, {}}}]}}\nsite:\n  task_result_filters: [{}]\n  executors:\n",
      sites, options, filters);
  for (int site = 1; site <= sites; ++site)
    job += fmt::format("    - {{tasks: train, type: shift, add: {0}, sites: site-{0}}}\n", site);
  return job;
}

struct Lab {
  Ran simulate(const std::string& job, int sites) {
    write_file(folder.path() / "job" / "job.yml", job);
    fs::remove_all(out);
    return muster({"simulate", folder.path() / "job", "--sites", std::to_string(sites), "--out", out});
  }
  double value() const { return values_of(Results(out).model().at("t0")).front(); }

  TemporaryFolder folder;
  fs::path out = folder.path() / "out";
};

}  // namespace

TEST_CASE_FIXTURE(Lab, "rounds.jsonl shows each site's norm, and whom Multi-Krum scored badly and left out") {
  simulate(job_of(7, "aggregator: {type: multi_krum, f: 2}",
                  "{type: attack.sign_flip, scale: 10, sites: site-1}, {type: attack.nan, sites: site-7}"),
           7);
  CHECK(value() == 4);
  const Json sites = Results(out).rounds.at(0)["sites"];
  CHECK(sites["site-1"]["norm"] == 20);
  CHECK(sites["site-1"]["selected"] == false);
  CHECK(sites["site-4"]["score"] == 4 * (1 + 1 + 4));
  CHECK(sites["site-4"]["selected"] == true);
  CHECK(sites["site-7"]["norm"].is_null());

  simulate(job_of(2, ""), 2);
  CHECK(Results(out).rounds.at(0)["sites"]["site-2"]["norm"] == 4);
  CHECK_HAS(simulate(job_of(2, "", "{type: attack.nan, sites: site-2}"), 2).err, "holds a NaN");
}

TEST_CASE_FIXTURE(Lab, "colluding sites send what the honest updates' mean and deviation call for") {
  simulate(job_of(4, "attack: {type: attack.alie, sites: site-4}"), 4);
  CHECK(value() == (1 + 2 + 3 + (2 + 1.5)) / 4);
  simulate(job_of(4, "attack: {type: attack.ipm, sites: site-4}"), 4);
  CHECK(value() == (1 + 2 + 3 - 4) / 4.0);
}

TEST_CASE_FIXTURE(Lab, "a quorum that is too small for f fails the check, with the number that it needs") {
  CHECK_HAS(simulate(job_of(9, "quorum: 6, aggregator: {type: krum, f: 2}"), 9).err,
            "job.yml:4: the aggregator needs 7 results, but a round could end with 6");
  CHECK_HAS(simulate(job_of(12, "quorum: 80%, aggregator: {type: bulyan, f: 2}"), 12).err,
            "needs 11 results, but a round could end with 10");
  CHECK_HAS(simulate(job_of(3, "scaffold: true, aggregator: {type: median}"), 3).err,
            "cannot be combined with a robust rule");
}

TEST_CASE("garbage and silence, in training and in evaluation, do not stall a job whose quorum allows for them") {
  Federation federation({.sites = 5});
  const Results results = federation.run_job(
      simple_job("type: probe.faulty, fault: shape, sites: site-1", 5),
      {"server.controllers.0={type: fedavg, rounds: 3, quorum: 3, grace: 200ms, aggregator: {type: median, f: 1}}",
       "server.controllers.0.evaluate={test: {}, val: {sites: 2}}",
       "site.executors.1={tasks: '*', type: shift, delay: 1h, sites: site-2}",
       "site.executors.2={tasks: train, type: shift}",
       "site.executors.3={tasks: evaluate, type: probe.scores, losses: [1, 1, 1], classes: 3, sites: site-1}",
       "site.executors.4={tasks: evaluate, type: probe.scores, losses: [1, 1, 1], classes: 2}"});
  CHECK_MESSAGE(results.rounds.size() == 3, results.summary.dump());
  CHECK(values_of(results.model().at("t0")) == Numbers(4, 3));
}

TEST_CASE_FIXTURE(Lab, "a sweep goes on after an interruption and past a failed cell, and refuses a changed job") {
  const fs::path job = folder.path() / "job";
  out = job / "results";
  write_file(job / "job.yml",
             job_of(3, "evaluate: {test: {}}") + "    - {tasks: evaluate, type: probe.scores, losses: [1, 1]}\n");
  write_file(job / "sweep.yml", std::string(R"(job: .
sites: 3
repetitions: 2
metric: test.first
set: {seed: 5, server.controllers.0.rounds: 2}
grid:
  server.controllers.0.aggregator: [{type: average}, {type: median}, {type: "=<b>"}]
  attack:
    none: {}
    flip: {site.task_result_filters: [{type: attack.sign_flip, sites: site-3}]}
)"));
  const Names command{program(), "sweep", job / "sweep.yml", "--out", out, "--plugins", test_plugin("probe")};
  Process first({.command = command, .err = folder.path() / "log"});
  wait_until("a run is done", [&] {
    return fs::exists(folder.path() / "log") &&
           read_text(folder.path() / "log").find("run 3 of 12") != std::string::npos;
  });
  first.signal(SIGINT);
  CHECK(first.wait().code == 1);

  const Ran rest = run({.command = command});
  REQUIRE_MESSAGE(rest.code == 0, rest.err);
  CHECK(rest.err.find("run 2 of") == std::string::npos);
  CHECK_HAS(rest.err, "4 of 12 runs failed");
  CHECK_HAS(rest.out, "4.0000 +- 0.0000");
  const std::string results = read_text(out / "results.csv");
  for (const char* row :
       {"\naverage,none,2,0,4,0,", "\naverage,flip,2,0,0,0,", "\nmedian,flip,2,0,2,0,", "\n'=<b>,flip,2,2,,,,"})
    CHECK_HAS(results, row);
  CHECK_HAS(read_text(out / "runs.csv"), "unknown aggregator");
  CHECK_HAS(read_text(out / "curves.svg"), "=&lt;b&gt;");
  for (const auto& cell : fs::directory_iterator(out / "runs"))
    if (fs::exists(cell.path() / "2" / "job.yml")) CHECK_HAS(read_text(cell.path() / "2" / "job.yml"), "seed: 6");
  CHECK(Json::parse(read_text(out / "machine.json"))["cores"] > 0);

  write_file(job / "job.yml", job_of(3, ""));
  CHECK_HAS(run({.command = command}).err, "holds a sweep of another job");
}

}  // namespace muster::test
