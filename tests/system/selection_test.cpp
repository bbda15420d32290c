// Best models, early stopping, and what sites get when a job ends. `shift` makes the model's value its round.

#include <set>

#include <muster/safetensors.hpp>

#include "support/check.hpp"
#include "support/federation.hpp"

namespace muster::test {
namespace {

namespace fs = std::filesystem;

Names scored(const std::string& losses, const std::string& options, int rounds = 0) {
  return {
      "site.executors.1={tasks: evaluate, type: probe.scores, losses: [" + losses + "]}",
      fmt::format("server.controllers.0={{type: fedavg, retry_delay: 0s, rounds: {}, checkpoints: {{keep: 1}}, {}}}",
                  rounds > 0 ? rounds : std::ranges::count(losses, ',') + 1, options)};
}

double first_value(const fs::path& file, const std::string& tensor = "t0") {
  return values_of(Payload{.tensors = load_safetensors(file)}.at(tensor)).front();
}

}  // namespace

TEST_CASE("each split keeps the very model that scored best, and its history") {
  Federation federation({.sites = 2});
  const Results results = federation.run_job(
      simple_job("type: shift", 2, 1, 50'000),
      scored("0.9, 0.2, 0.5, 0.2",
             "evaluate: {val: {}, test: {every: 3, best: first, goal: max}, train: {best: [first, loss], goal: max}}"));
  REQUIRE_MESSAGE(results.summary["state"] == "completed", results.summary.dump());
  CHECK(results.summary["best"]["val"] == Json::parse(R"({"round": 2, "metrics": {"loss": 0.2, "first": 2}})"));
  CHECK(first_value(results.folder / "best" / "val.safetensors") == 2);
  CHECK(first_value(results.folder / "best" / "train.safetensors") == 3);
  CHECK(first_value(results.folder / "best" / "test.safetensors") == 4);
  CHECK(read_text(results.folder / "history" / "test.csv") ==
        "round,site,samples,first,loss\n3,(pooled),2,3,0.5\n3,site-1,1,3,0.5\n3,site-2,1,3,0.5\n"
        "4,(pooled),2,4,0.2\n4,site-1,1,4,0.2\n4,site-2,1,4,0.2\n");
  CHECK(results.rounds.at(0)["sites"]["site-2"]["metrics"]["val"]["loss"] == 0.9);
}

TEST_CASE("early stopping counts against the best or the previous evaluation, and ends with every split scored") {
  Federation federation({.sites = 1});
  const auto stopped = [&](const std::string& options) {
    const Results results = federation.run_job(
        simple_job("type: shift", 1),
        scored("1, 2, 1.5, 1.45, 1.4, 1.3, 1.2, 1.1",
               "evaluate: {val: {}, test: {every: 100}}, early_stopping: {patience: 2, " + options + "}"));
    CHECK(results.summary["metrics"]["test"]["first"] == results.summary["rounds"]);
    return results.summary["rounds"];
  };
  CHECK(stopped("") == 3);
  CHECK(stopped("against: previous") == 8);
  CHECK(stopped("against: previous, min_delta: 0.08") == 5);
}

TEST_CASE("a criterion that cannot work says why") {
  Federation federation({.sites = 1});
  const auto check = [&](const std::string& options) {
    const Names changes = scored("1", options);
    return muster(
               {"job", "check", federation.job(simple_job("type: shift", 1)), "--set", changes[0], "--set", changes[1]})
        .err;
  };
  CHECK_HAS(check("evaluate: {val: {best: acuracy}}"), "\"goal: max\"; did you mean \"accuracy\"?");
  CHECK_HAS(check("evaluate: {val: {best: [auc, loss]}}"), "opposite directions");
  CHECK_HAS(check("evaluate: {test: {}}, early_stopping: {}"), "\"evaluate\" must list that split");
  CHECK_HAS(
      federation.run_job(simple_job("type: shift", 1), scored("1", "evaluate: {val: {best: auc}}")).summary["reason"],
      "the sites report no metric \"auc\" for val");
}

TEST_CASE("sites that are drawn to evaluate include one of each dataset") {
  Federation federation({.sites = 4, .site_yaml = "datasets: {rare: {format: files}}"});
  Names changes = scored("1, 1, 1, 1, 1, 1, 1, 1", "evaluate: {val: {sites: 1}}");
  changes.insert(changes.end(),
                 {"site.executors.1.sites=site-4", "site.executors.1.dataset=rare",
                  "site.executors.2={tasks: evaluate, type: probe.scores, losses: [3, 3, 3, 3, 3, 3, 3, 3]}"});
  std::set<std::string> drawn;
  for (const Json& round : federation.run_job(simple_job("type: shift", 4), changes).rounds) {
    CHECK(round["metrics"]["val"]["loss"] == 2);
    for (const auto& [site, entry] : round["sites"].items())
      if (entry.contains("metrics")) drawn.insert(site);
  }
  CHECK(drawn.size() == 2);
}

TEST_CASE("sites get the final and best models with their own layers of that round, even if they were away") {
  Federation federation({.sites = 2});
  const auto folder_at = [&](const std::string& site, const std::string& id) {
    return federation.kit(site) / "workspace" / "results" / id;
  };
  const std::string withheld = federation.run_job(simple_job("type: shift", 2), {"share_result=false"}).summary["id"];
  wait_until("it has asked",
             [&] { return fs::exists(federation.kit("site-1") / "workspace" / "jobs" / withheld / "ended"); });
  CHECK_FALSE(fs::exists(folder_at("site-1", withheld)));

  Names changes = scored("0.9, 0.2, 0.5, 0.6, 0.7", "evaluate: {val: {}}");
  changes.insert(changes.end(),
                 {"model.tensors=2", "site.task_result_filters=[{type: exclude, tensors: t1}]",
                  "site.executors.0.sites=site-1", "site.executors.2={tasks: train, type: shift, add: 3}"});
  const std::string id = federation.run_job(simple_job("type: shift", 2), changes).summary["id"];
  federation.await_log("site-2", "the result of job " + id);
  CHECK(std::ranges::any_of(federation.audit("server"), [&](const Json& entry) {
    return entry["action"] == "shared-result" && entry["who"] == "site-2" && entry["job"] == id;
  }));
  federation.stop("site-2");
  fs::remove_all(folder_at("site-2", id));
  fs::remove(federation.kit("site-2") / "workspace" / "jobs" / id / "ended");
  federation.start("site-2");
  for (const auto& [site, step] : std::map<std::string, double>{{"site-1", 1}, {"site-2", 3}}) {
    const fs::path folder = folder_at(site, id);
    wait_until("it has the result", [&] { return fs::exists(folder); });
    CHECK(first_value(folder / "model.safetensors") == 10);
    CHECK(first_value(folder / "model.safetensors", "t1") == 5 * step);
    CHECK(first_value(folder / "best" / "val.safetensors") == 4);
    CHECK(first_value(folder / "best" / "val.safetensors", "t1") == 2 * step);
    CHECK_FALSE(fs::exists(folder / "rounds.jsonl"));
  }
}

}  // namespace muster::test
