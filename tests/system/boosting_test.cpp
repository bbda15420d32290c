// Boosting over TLS. tests/boosting holds the trees to XGBoost's.

#include <csignal>
#include <random>

#include "store/store.hpp"
#include "support/check.hpp"
#include "support/federation.hpp"

namespace muster::test {
namespace {

namespace fs = std::filesystem;

std::string trees_job(int sites, int rounds, const std::string& params) {
  return fmt::format(R"(name: trees
sites: {{min: {}}}
server: {{controllers: [{{type: boosting, rounds: {}, params: {{objective: "binary:logistic", {}}}}}]}}
site: {{executors: [{{tasks: "boost.*", type: boosting, dataset: d}}]}}
)",
                     sites, rounds, params);
}

void give_rows(Federation& federation, int site, int rows, const std::string& more = "") {
  std::mt19937 random(site);
  std::string text;
  for (int row = 0; row < rows; ++row) {
    const auto [a, b] = std::pair{random() % 1000, random() % 1000};
    text += fmt::format("{:d} 0:{} {}:{}\n", a + b + (random() % 500) > 1250, a, 1 + (row % site), b);
  }
  const std::string name = fmt::format("site-{}", site);
  write_file(federation.kit(name) / "rows", text);
  federation.configure(name, "datasets: {d: {format: libsvm, train: rows}}\n" + more);
}

}  // namespace

TEST_CASE("by default every sum is masked, under keys that last, and the trees are those without masks") {
  Federation federation({.sites = 3});
  // Of each task that site-1 has answered in a job: how often, and how often under masks.
  const auto answers_in = [&](const std::string& id) {
    std::map<std::string, std::pair<int, int>> counts;
    for (const Json& entry : federation.audit("site-1")) {
      if (entry.value("job", "") != id || !entry.contains("task")) continue;
      ++counts[entry["task"]].first;
      counts[entry["task"]].second += entry.value("masked", false) ? 1 : 0;
    }
    return counts;
  };
  for (const int site : {1, 2, 3}) give_rows(federation, site, 300);
  const std::string job = trees_job(3, 5, "max_depth: 3");
  const Results plain = federation.run_job(job, {"server.controllers.0.secure_aggregation=false"});
  CHECK(answers_in(plain.summary["id"])["boost.histograms"] == std::pair(15, 0));
  for (const int site : {1, 2, 3}) give_rows(federation, site, 300, "policy: {require_secure_aggregation: true}");
  const Results masked = federation.run_job(job);
  CHECK((read_text(masked.folder / "model.json") == read_text(plain.folder / "model.json")));
  CHECK(answers_in(masked.summary["id"]) == std::map<std::string, std::pair<int, int>>{{"boost.describe", {1, 0}},
                                                                                       {"secure.keys", {1, 0}},
                                                                                       {"secure.peers", {1, 0}},
                                                                                       {"boost.labels", {1, 1}},
                                                                                       {"boost.gaps", {1, 0}},
                                                                                       {"boost.ranks", {9, 9}},
                                                                                       {"boost.histograms", {15, 15}},
                                                                                       {"boost.evaluate", {7, 0}}});

  const std::string id = federation.submit(
      federation.job(job), {"server.controllers.0.secure_aggregation={threshold: 2}", "server.controllers.0.rounds=3"});
  REQUIRE(federation.await_end(id)["state"] == "completed");
  // The workers of a clone have no margins, and catch up.
  const Ran cloned = federation.admin(
      {"job", "clone", id, "--from-round", "last", "--set", "server.controllers.0.rounds=5", "--wait"});
  const Results whole = federation.download(cloned.out.substr(0, 12));
  for (const char* file : {"model.json", "importance.csv"})
    CHECK((read_text(whole.folder / file) == read_text(plain.folder / file)));
}

TEST_CASE("a site that dies in the middle of a masked tree costs that attempt, and the others make no sum without it") {
  Federation federation({.sites = 3});
  for (const int site : {1, 2, 3}) give_rows(federation, site, 300);
  const std::string job = trees_job(3, 150, "max_depth: 6, eta: 0.01");
  const std::string calm = read_text(federation.run_job(job).folder / "model.json");
  const std::string id = federation.submit(federation.job(job));
  REQUIRE(federation.await(id, "it has begun", [](const Json& status) { return status["round"] > 2; })["state"] ==
          "running");
  federation.kill("site-2");
  federation.start("site-2");
  federation.await_end(id);
  const Results results = federation.download(id);
  CHECK((read_text(results.folder / "model.json") == calm));
  CHECK(results.rounds.size() == 150);
  std::map<std::string, int> asked;
  for (const Json& entry : federation.audit("site-1"))
    if (entry.value("job", "") == id && entry.value("outcome", "") == "ok") ++asked[entry.value("task", "")];
  // Fresh keys once, no step that could take a mask off, and at most a tree's levels and one catching up again.
  CHECK(asked["secure.keys"] == 2);
  CHECK_FALSE(asked.contains("secure.reveal"));
  CHECK(asked["boost.histograms"] <= (151 * 6) + 1);
}

TEST_CASE("any round that is kept downloads as a whole model") {
  Federation federation({.sites = 2});
  for (const int site : {1, 2}) give_rows(federation, site, 300);
  const std::string job = trees_job(2, 40, "eta: 0.01");
  const std::string id =
      federation.run_job(job, {"server.controllers.0.checkpoints={every: 4, keep: 10}"}).summary["id"];
  const Results shorter = federation.run_job(job, {"server.controllers.0.rounds=8"});
  REQUIRE(federation.admin({"job", "download", id, "--round", "8", "--out", federation.folder() / "early"}).code == 0);
  for (const char* file : {"model.json", "importance.csv"})
    CHECK((read_text(federation.folder() / "early" / file) == read_text(shorter.folder / file)));
}

TEST_CASE("a checkpoint does not grow with the trees") {
  Federation federation({.sites = 2});
  for (const int site : {1, 2}) give_rows(federation, site, 300);
  const std::string id =
      federation.run_job(trees_job(2, 40, "eta: 0.01"), {"server.controllers.0.checkpoints={every: 4, keep: 10}"})
          .summary["id"];
  federation.stop("server");
  std::vector<std::size_t> sizes;
  for (const proto::Checkpoint& kept :
       open_sqlite_store(federation.kit("server") / "workspace/muster.db")->checkpoints(id)) {
    sizes.push_back(kept.ByteSizeLong());
    for (const proto::BlobRef* blob : blobs_of(kept)) sizes.back() += blob->name().empty() ? 0 : blob->size();
  }
  REQUIRE(sizes.size() == 10);
  CHECK(sizes.back() < sizes.front() + 100);
}

TEST_CASE("the trees are the same through kills, a pause, a lost site and a newcomer, and sites get them") {
  Federation federation({.sites = 3, .server_yaml = "site_timeout: 1s", .start = false});
  for (const int site : {1, 2, 3}) give_rows(federation, site, 300);
  for (const char* name : {"server", "site-1", "site-2"}) federation.start(name);
  const std::string job = trees_job(2, 150, "subsample: 0.7, max_depth: 4");
  const std::string calm = read_text(federation.run_job(job).folder / "model.json");

  const std::string id = federation.submit(federation.job(job));
  const auto after_a_round = [&] {
    const int round = federation.status(id)["round"];
    REQUIRE(federation.await(id, "a round commits",
                             [&](const Json& status) { return status["round"] > round; })["state"] == "running");
  };
  after_a_round();
  kill(children_of(federation.process("site-1").id()).at(0), SIGKILL);
  after_a_round();
  federation.kill("site-2");
  federation.await(id, "it waits", [](const Json& status) {
    return status["reason"].get<std::string>().find("site-2 (lost)") != std::string::npos;
  });
  federation.admin({"job", "pause", id});
  federation.start("site-3");
  federation.start("site-2");
  federation.admin({"job", "resume", id});
  after_a_round();
  federation.kill("server");
  federation.start("server");
  federation.await_end(id);
  CHECK((read_text(federation.download(id).folder / "model.json") == calm));
  federation.await_log("site-1", "the result of job " + id);
  const fs::path shared = federation.kit("site-1") / "workspace" / "results" / id;
  CHECK(
      muster({"predict", shared, "--input", federation.kit("site-1") / "rows", "--out", federation.folder() / "p.csv"})
          .code == 0);
  CHECK_FALSE(fs::exists(federation.kit("site-1") / "workspace" / "jobs" / id / "state"));
}

TEST_CASE("a clone or a later controller adds to the same trees, but not under another objective") {
  Federation federation({.sites = 1});
  give_rows(federation, 1, 300);
  const std::string whole = read_text(federation.run_job(trees_job(1, 4, "")).folder / "model.json");
  const Results halves =
      federation.run_job(trees_job(1, 2, ""),
                         {"server.controllers.1={type: boosting, rounds: 2, params: {objective: 'binary:logistic'}}"});
  CHECK((read_text(halves.folder / "model.json") == whole));
  CHECK_HAS(federation
                .admin({"job", "clone", halves.summary["id"], "--from-round", "last", "--wait", "--set",
                        "server.controllers.1={type: boosting, rounds: 3}"})
                .err,
            "so they cannot go on for reg:squarederror");
}

TEST_CASE("a site's threads do not change the trees") {
  Federation federation({.sites = 1});
  std::vector<std::string> models;
  for (const char* threads : {"threads: 1", "threads: 3"}) {
    give_rows(federation, 1, 100'000, threads);
    models.push_back(read_text(federation.run_job(trees_job(1, 1, "max_depth: 2")).folder / "model.json"));
  }
  CHECK((models[0] == models[1]));
}

TEST_CASE("over TLS, the mushrooms give XGBoost's reference values, and one model for 2, 3 and 5 sites" *
          doctest::skip(!fs::exists(MUSTER_SHARED_DATA) && secure_getenv("CI") == nullptr)) {
  Federation federation({.sites = 5});
  write_file(
      federation.folder() / "site.yml",
      fmt::format("datasets: {{d: {{format: libsvm, train: '{0}/agaricus.txt.train', test: '{0}/agaricus.txt.test'}}}}",
                  MUSTER_SHARED_DATA));
  std::vector<std::string> models;
  for (const int sites : {2, 3, 5}) {
    const fs::path data = federation.folder() / fmt::format("data-{}", sites);
    run_ok({.command = {program(), "data", "split", federation.folder() / "site.yml", "--dataset", "d", "--sites",
                        std::to_string(sites), "--out", data}});
    for (int site = 1; site <= sites; ++site)
      copy_files(data / fmt::format("site-{}", site), federation.kit(fmt::format("site-{}", site)));
    const Results results = federation.run_job(trees_job(sites, 20, "max_depth: 2, eta: 1"),
                                               {fmt::format("sites.only='site-[1-{}]'", sites)});
    for (const auto& [round, loss] :
         std::map<int, double>{{1, 0.22646}, {2, 0.13776}, {3, 0.08036}, {10, 0.00691}, {20, 0.00106}})
      CHECK(std::abs(results.rounds.at(round - 1)["metrics"]["test"]["logloss"].get<double>() - loss) < 1e-5);
    models.push_back(read_text(results.folder / "model.json"));
    CHECK((models.back() == models.front()));
  }
}

}  // namespace muster::test
