// LibTorch, on small images that the test makes. The demo's real training is in tests/interop.

#include "support/check.hpp"
#include "support/federation.hpp"

namespace muster::test {
namespace {

namespace fs = std::filesystem;

constexpr const char* training_job = R"(name: squares
seed: 3
sites: {min: 2}
model: {type: torch.mlp, layers: [64, 16, 4], dropout: 0.3}
server:
  controllers:
    - {type: fedavg, rounds: 3, evaluate: {test: {every: 2}}}
site:
  executors:
    - {tasks: [train], type: torch.trainer, dataset: squares, batch_size: 16, optimizer: {type: adam, lr: 0.02}}
    - {tasks: [evaluate], type: torch.evaluator, dataset: squares}
)";

/// Two running sites with the dataset "squares", which are also laid out for `simulate`.
struct Training {
  Training() {
    for (const unsigned site : {1U, 2U}) {
      const std::string name = fmt::format("site-{}", site);
      write_squares(sites / name, static_cast<int>(100 * site), site);
      write_file(
          federation.kit(name) / "site.yml",
          read_text(write_squares(federation.kit(name), static_cast<int>(100 * site), site)) + "abort_grace: 1h\n");
    }
  }
  Results simulate(const std::string& out, Names more = {}) {
    more.insert(more.begin(), {program(), "simulate", federation.job(training_job), "--sites", sites, "--out",
                               federation.folder() / out});
    run_ok({.command = more});
    return Results(federation.folder() / out);
  }

  Federation federation{{.sites = 2}};
  fs::path sites = federation.folder() / "sites";
};

}  // namespace

TEST_CASE_FIXTURE(Training,
                  "one job gives the same bytes over TLS and simulated, with dropout on, and another seed does not") {
  const Results real = federation.run_job(training_job);
  REQUIRE_MESSAGE(real.summary["state"] == "completed", real.summary.dump());
  CHECK(real.summary["metrics"]["test"]["accuracy"] > 0.95);
  CHECK_FALSE(real.rounds.at(0)["metrics"].contains("test"));
  CHECK(real.rounds.at(2)["metrics"].contains("test"));
  CHECK(real.rounds.at(2)["sites"]["site-2"]["samples"] == 200);
  // The model that was evaluated in round 2 is not sent again to be trained from in round 3.
  CHECK(real.rounds.at(2)["bytes"]["down"] == 2 * real.model_bytes().size());
  CHECK((simulate("shared", {"--workers", "1"}).model_bytes() == real.model_bytes()));
  CHECK((simulate("apart", {"--workers", "2"}).model_bytes() == real.model_bytes()));
  CHECK((simulate("reseeded", {"--set", "seed=4"}).model_bytes() != real.model_bytes()));
}

TEST_CASE_FIXTURE(Training, "a CNN learns from differences, clipped, with its head kept at each site") {
  const Results results =
      simulate("cnn", {"--set", "model={type: torch.cnn, input: [1, 8, 8], channels: [4], kernel: 3, classes: 4}",
                       "--set", "site.executors.0.send=diff", "--set",
                       "site.task_result_filters=[{type: clip, norm: 10}, {type: exclude, tensors: ['4.*']}]"});
  CHECK(results.summary["metrics"]["test"]["accuracy"] > 0.95);
  CHECK(results.model().at("0.weight").shape() == Shape{4, 1, 3, 3});
  CHECK(results.rounds.at(0)["bytes"]["up"] < results.model().at("4.weight").bytes().size());
}

TEST_CASE_FIXTURE(Training, "a site that lacks its dataset is named, with the cause") {
  federation.configure("site-2", "");
  const Ran ran = federation.admin({"job", "submit", federation.job(training_job), "--wait"});
  CHECK(ran.code == 1);
  CHECK_HAS(federation.admin({"job", "status", ran.out.substr(0, 12)}).out,
            "site-2 refused the job: there is no dataset in site.yml named "
            "\"squares\"");
}

TEST_CASE_FIXTURE(Training, "a misspelling in LibTorch's components gets a suggestion, though they load on demand") {
  const auto check = [&](const std::string& change) {
    return muster({"job", "check", federation.job(training_job), "--set", "site.executors.0." + change}).err;
  };
  CHECK_HAS(check("type=torch.traner"), "did you mean \"torch.trainer\"?");
  CHECK_HAS(check("type=trch.trainer"), "did you mean \"torch.trainer\"?");
  CHECK_HAS(check("optimizer={momentun: 1}"), "did you mean \"momentum\"?");
}

TEST_CASE_FIXTURE(Training, "a model that does not fit the data says how") {
  const std::string once = "server.controllers.0.max_failed_rounds=1";
  CHECK_HAS(federation.run_job(training_job, {once, "model.layers=[784, 4]"}).summary["reason"],
            "takes samples of shape [784], but the dataset's have shape [1, 8, 8]");
  CHECK_HAS(federation.run_job(training_job, {once, "model.layers=[64, 3]"}).summary["reason"],
            "a label outside the model's 3 classes");
}

TEST_CASE_FIXTURE(Training,
                  "site check passes a sound site without disturbing its agent, and lists all that is wrong") {
  const auto check = [&](Names more = {}) {
    more.insert(more.begin(), {"site", "check", "--kit", federation.kit("site-1")});
    return muster(more);
  };
  const Ran sound = check({"--job", federation.job(training_job)});
  CHECK_MESSAGE(sound.code == 0, sound.out);
  CHECK_HAS(sound.out, "ok      connection: server accepts this site");
  CHECK_HAS(sound.out, "train  100      25  25  25  25");
  CHECK_HAS(sound.out, "one batch has run for evaluate on test, train");
  CHECK(federation.log("site-1").find("another agent") == std::string::npos);

  const fs::path job = federation.job(training_job + std::string("data: {classes: [a, b, c, d, e]}"));
  CHECK_HAS(check({"--job", job}).out, "the model has 4 outputs, but the job lists 5 classes");
  write_file(job / "net.pt", std::string("code"));
  write_file(job / "job.yml", read_text(job / "job.yml") + "\ninclude: net.pt\n");
  CHECK_HAS(check({"--job", job}).out, "FAILED  policy: the job would be refused: it carries code (net.pt)");
  CHECK_HAS(federation.admin({"job", "submit", job, "--set", "model={type: torch.script, file: net.pt}"}).err,
            "under policy.job_code in server.yml");

  federation.stop("server");
  fs::remove(federation.kit("site-1") / "test-labels");
  write_file(federation.kit("site-1") / "site.yml",
             read_text(federation.kit("site-1") / "site.yml") + "device: cuda:99\n");
  const Ran broken = check();
  CHECK(broken.code == 1);
  CHECK_HAS(broken.out, "the device cuda:99 is asked for");
  CHECK_HAS(broken.out, "test-labels: No such file");
  CHECK_HAS(broken.err, "connection, device, dataset squares");
}

TEST_CASE_FIXTURE(Training, "site check tries no batch with an executor that is not LibTorch's") {
  write_file(federation.kit("site-1") / "site.yml", read_text(federation.kit("site-1") / "site.yml") +
                                                        "policy: {job_code: allow}\npython: " + python() + "\n");
  const fs::path job = federation.job(
      "name: script\nmodel: {type: torch.mlp, layers: [3, 2]}\nserver: {controllers: [{type: fedavg, rounds: 1}]}\n"
      "site: {executors: [{tasks: train, type: python, script: scripts/train.py, dataset: squares}]}");
  write_file(job / "scripts/train.py", std::string("raise SystemExit(1)\n"));
  const Ran ran = muster({"site", "check", "--kit", federation.kit("site-1"), "--job", job});
  CHECK_MESSAGE(ran.code == 0, ran.out, ran.err);
  CHECK_HAS(ran.out, "has what train.py imports and requires");
  CHECK_HAS(ran.out, "those of the task train are not counted");
}

TEST_CASE_FIXTURE(Training, "the name of a dataset's file stays in the site's own log") {
  fs::remove(federation.kit("site-2") / "train-labels");
  const Results results = federation.run_job(training_job, {"server.controllers.0.max_failed_rounds=1"});
  CHECK_HAS(results.summary["reason"], "is not there; the site's own log says which");
  for (const auto& entry : fs::recursive_directory_iterator(results.folder))
    if (entry.is_regular_file()) CHECK(read_text(entry.path()).find("train-labels") == std::string::npos);
  CHECK_HAS(federation.log("site-2"), "train-labels: No such file");
}

TEST_CASE_FIXTURE(Training, "aborting a job stops its trainers mid-task, with no need to kill them") {
  const std::string id = federation.submit(federation.job(training_job), {"site.executors.0.epochs=100000000"});
  federation.await(id, "both train", [](const Json& job) {
    return std::ranges::count_if(job["tasks"], [](const Json& task) { return task["progress"] > 0; }) == 2;
  });
  federation.admin({"job", "abort", id});
  for (const char* site : {"site-1", "site-2"}) {
    federation.await_log(site, "job " + id + " has ended here");
    CHECK(children_of(federation.process(site).id()).empty());
    CHECK(federation.log(site).find("killed") == std::string::npos);
  }
}

TEST_CASE_FIXTURE(Training, "a plugin's own torch::nn model trains on a plugin's own dataset reader") {
  for (const char* site : {"site-1", "site-2"})
    write_file(sites / site / "site.yml", std::string("datasets: {squares: {format: network.signs}}"));
  const Results results = simulate("own", {"--plugins", test_plugin("network"), "--set", "model={type: network.sign}",
                                           "--set", "site.executors.0.epochs=10"});
  CHECK(results.summary["metrics"]["test"]["accuracy"] > 0.9);
  CHECK(results.model().at("norm.num_batches_tracked").values<std::int64_t>()[0] == 3 * 10 * 4);
}

TEST_CASE("a table's statistics reach their own executor, also beside a trainer that takes every task") {
  Federation federation({.sites = 1, .site_yaml = "datasets: {rows: {format: csv, label: y, train: ../rows.csv}}"});
  write_file(federation.kit("rows.csv"), std::string("x,y\n1,0\n5,1\n1,0\n5,1\n1,0\n5,1\n"));
  const Results results = federation.run_job(
      simple_job("type: torch.trainer, dataset: rows", 1),
      {"site.executors.0.tasks='*'", "data={columns: [x]}", "model={type: torch.mlp, layers: [1, 2]}"});
  REQUIRE_MESSAGE(results.summary["state"] == "completed", results.summary.dump());
  CHECK(Json::parse(read_text(results.folder / "inference.json"))["statistics"] ==
        Json{{"mean x", 3}, {"deviation x", 2}});
}

}  // namespace muster::test
