#include <numeric>

#include <muster/safetensors.hpp>

#include "support/check.hpp"
#include "support/federation.hpp"

namespace muster::test {
namespace {

constexpr const char* noise = "site.task_result_filters=[{type: gaussian_dp, clip: 1, epsilon: 1}]";
constexpr const char* reader = "type: probe.reader, source: d";

/// One site with the dataset "d", whose budget is that of ten releases at epsilon 1.
struct Budgeted {
  Budgeted() {
    write_file(federation.kit("site-1") / "rows", std::string("1 0:1\n0 0:2\n1 0:3\n0 0:4\n1 0:5\n"));
    set_policy("privacy_budget: {d: {epsilon: 3.6186, delta: 1e-5}}");
  }
  void set_policy(const std::string& policy) const {
    federation.configure("site-1", "datasets: {d: {format: libsvm, train: rows}}\npolicy: {" + policy + "}");
  }
  std::string reason(const std::string& job, const Names& overrides = {}) {
    return federation.run_job(job, overrides).summary["reason"];
  }
  /// Of the results that have left the site.
  std::ptrdiff_t with_tensors() const {
    return std::ranges::count_if(federation.audit("site-1"),
                                 [](const Json& entry) { return entry["action"] == "result" && entry["bytes"] > 0; });
  }

  Federation federation{{.sites = 1}};
};

double first_value(const Results& results) { return values_of(results.model().at("t0")).at(0); }

Ran check(Federation& federation, const std::string& job, const Names& overrides) {
  Names arguments{"job", "check", federation.job(job)};
  for (const std::string& assignment : overrides) arguments.insert(arguments.end(), {"--set", assignment});
  return muster(arguments);
}

}  // namespace

TEST_CASE_FIXTURE(Budgeted, "a budget spans jobs and restarts, and the site declines what would exceed it") {
  const Results first = federation.run_job(simple_job(reader, 1, 4), {noise});
  federation.kill("site-1");
  federation.start("site-1");
  const Results second = federation.run_job(simple_job(reader, 1, 4), {noise});
  CHECK(second.summary["state"] == "completed");
  CHECK(first.model_bytes() != second.model_bytes());

  const Results third = federation.run_job(simple_job(reader, 1, 4), {noise});
  CHECK(third.summary["rounds"] == 2);
  CHECK_HAS(third.summary["reason"],
            "the privacy budget of the dataset \"d\" would be exceeded: epsilon 3.619 of 3.6186 is spent");
  CHECK(with_tensors() == 10);
  const Json spent = Json::parse(read_text(third.folder / "privacy.json"))["sites"]["site-1"];
  CHECK(spent["releases"] == 2);
  CHECK(spent["datasets"]["d"]["epsilon"].get<double>() == doctest::Approx(3.618592));
  CHECK_HAS(federation.admin({"job", "status", third.summary["id"]}).out, "all jobs together 3.619 of 3.6186 on d");
}

TEST_CASE("a result that is asked for again is sent as it was and costs nothing, even after its site was killed") {
  Federation federation({.sites = 2});
  const std::string id = federation.submit(federation.job(simple_job("type: shift, delay: 1h, sites: site-2", 2)),
                                           {noise, "site.executors.1={tasks: train, type: shift}"});
  const auto await_results = [&](std::size_t count) {
    std::vector<Json> results;
    wait_until("site-1 has answered", [&] {
      results = federation.audit("site-1");
      std::erase_if(results, [](const Json& entry) { return entry["action"] != "result"; });
      return results.size() >= count;
    });
    return results;
  };
  await_results(1);
  for (const char* name : {"site-1", "server"}) federation.kill(name);
  for (const char* name : {"server", "site-1"}) federation.start(name);
  const std::vector<Json> results = await_results(2);
  CHECK(results[1]["sha256"] == results[0]["sha256"]);
  CHECK(Json::parse(
            read_text(federation.kit("site-1") / "workspace/privacy/site-1/ledger.json"))["jobs"][id]["releases"] == 1);
}

TEST_CASE_FIXTURE(Budgeted, "nothing gets round a budget") {
  const std::string named = "type: probe.scores, losses: 1, dataset: d";
  CHECK_HAS(reason(simple_job(named, 1)),
            "site-1 refused the job: the dataset \"d\" has a privacy budget, which cannot cover updates without noise");
  CHECK_HAS(reason(simple_job(named, 1), {"site.task_result_filters=[{type: percentile}]"}), "updates without noise");
  CHECK_HAS(reason(simple_job(named, 1),
                   {noise, "site.executors.0.tasks='*'", "server.controllers.1={type: cross_site_eval}"}),
            "cannot cover cross_site_eval");
  CHECK_HAS(reason("name: b\nserver: {controllers: [{type: boosting, rounds: 1}]}\nsite: {executors: [{tasks: "
                   "'boost.*', type: boosting, dataset: d}]}"),
            "cannot cover boosting");
  CHECK_HAS(reason(simple_job(named, 1), {noise, "data={columns: [a]}"}),
            "give each numeric column's under data.statistics");
  // These name no dataset, so only the check of each result stands in their way.
  CHECK_HAS(reason(simple_job(reader, 1)), "to which no filter adds noise");
  CHECK_HAS(reason(simple_job(reader, 1), {noise, "site.task_result_filters.0.sites=other-*"}),
            "to which no filter adds noise");
  CHECK_HAS(reason(simple_job(reader, 1), {noise, "site.executors.0.kind=custom"}), "which is no update");
  CHECK_HAS(reason(simple_job(reader, 1), {noise, "site.executors.0.kind=metrics"}), "whose tensors are no update");
  set_policy("task_result_filters: [{type: gaussian_dp, clip: 1, epsilon: 1}]");
  CHECK_HAS(reason(simple_job(reader, 1), {"site.executors.0.kind=custom"}), "gaussian_dp cannot add noise");
  CHECK_HAS(check(federation, simple_job(reader, 1), {noise, "site.task_result_filters.0.tasks=trian"}).err,
            "did you mean \"train\"");
  for (const char* filter : {"{type: clip, norm: 1}", "{type: percentile, tasks: [other]}"}) {
    set_policy(fmt::format("task_result_filters: [{}]", filter));
    for (const char* kind : {"site.executors.0.kind=custom", "site.executors.0.kind=metrics"})
      CHECK_HAS(reason(simple_job(reader, 1), {kind}), "which cannot protect the result of the task \"train\"");
  }
  set_policy("require_secure_aggregation: true");
  CHECK_HAS(reason(simple_job(reader, 1)), "site-1 refused the job: the site requires secure aggregation");
  CHECK(with_tensors() == 0);

  set_policy("privacy_budget: {e: {epsilon: 1}}");
  CHECK_HAS(muster({"site", "check", "--kit", federation.kit("site-1")}).err, "there is no dataset \"e\"");
}

TEST_CASE_FIXTURE(Budgeted, "a site's own noise covers SCAFFOLD's control variates, and integer buffers stay behind") {
  set_policy(
      "privacy_budget: {d: {epsilon: 1e13}}, task_result_filters: [{type: gaussian_dp, clip: 1, noise_multiplier: "
      "1e-6}]");
  const std::filesystem::path job = federation.job(simple_job("type: probe.reader, source: d", 1));
  save_safetensors(job / "m", {tensor_of("t0", DType::f32, {0}), tensor_of("count", DType::i64, {7})});
  const std::string id = federation.submit(job, {"model={file: m}", "server.controllers.0.scaffold=true"});
  REQUIRE(federation.await_end(id)["state"] == "completed");
  const Results results = federation.download(id);
  // The weight and its control variate each grow by 5, and share a norm of 1.
  CHECK(first_value(results) == doctest::Approx(std::sqrt(0.5)).epsilon(1e-4));
  CHECK(values_of(results.model().at("count")) == Numbers{7});
}

TEST_CASE(
    "secure aggregation gives the plain model, and goes on without a site that is lost or, under a quorum, fails") {
  Federation federation({.sites = 4, .server_yaml = "site_timeout: 1s"});
  const auto job = [](const std::string& more, int rounds = 3) {
    return simple_job(
        "type: shift, sites: site-1, samples: 7, " + more + "}\n    - {tasks: train, type: shift, add: -0.3", 4, rounds,
        5000);
  };
  const std::string secure = "server.controllers.0.secure_aggregation={threshold: 3}";
  const Results all = federation.run_job(job("add: 1.1"), {secure});
  CHECK(std::abs(first_value(all) - (3 * ((7 * 1.1) - 0.9) / 10)) < 1e-6);
  CHECK_FALSE(all.rounds.at(0)["sites"]["site-1"].contains("norm"));

  const Results three =
      federation.run_job(job("add: 300"), {secure, "server.controllers.0.quorum=3", "server.controllers.0.grace=1h"});
  CHECK(std::abs(first_value(three) + 0.9) < 1e-6);
  CHECK_HAS(three.rounds.at(0)["sites"]["site-1"]["cause"], "has a value beyond 256");

  // Half of the values travel in each round, and the rest follow in a later one.
  const Numbers sparse = values_of(
      federation
          .run_job(job("add: -0.3", 30), {secure, "compression.results={type: sparsify, keep: 0.5, select: random}"})
          .model()
          .at("t0"));
  CHECK(std::reduce(sparse.begin(), sparse.end()) / 5000 == doctest::Approx(-0.3 * 29).epsilon(0.01));

  const std::string id = federation.submit(federation.job(job("delay: 1h")), {secure});
  federation.await(id, "only site-1 is left", [](const Json& status) { return status["tasks"].size() == 1; });
  federation.kill("site-1");
  CHECK(federation.await_end(id)["state"] == "completed");
  CHECK(std::abs(first_value(federation.download(id)) + 0.9) < 1e-6);
}

TEST_CASE("what cannot work under secure aggregation fails the job's check") {
  Federation federation({.sites = 0, .start = false});
  for (const auto& [change, reason] : std::map<std::string, std::string>{
           {"server.controllers.0.aggregator={type: median}", "the aggregator needs each one"},
           {"compression.results={type: sparsify, keep: 0.1}", "sparsifies by its own largest values"},
           {"compression.results={type: quantize}", "rounds in its own way"},
           {"server.task_result_filters=[{type: clip, norm: 1}]", "sees no single result"},
           {"sites.min=6", "more than half of the cohort of 6"},
           {"server.controllers.0.cohort=6", "more than half of the cohort of 6"},
           {"server.controllers.0.quorum=2", "a round could have 2"},
           {"sites.min=2", "a round could have 2"}})
    CHECK_HAS(check(federation, simple_job("type: shift", 4),
                    {"server.controllers.0.secure_aggregation={threshold: 3}", change})
                  .err,
              reason);
  CHECK_HAS(check(federation, simple_job("type: shift", 4), {"compression.task_data={type: sparsify, keep: 0.1}"}).err,
            "only results");
}

TEST_CASE("compression saves the bytes that it says, and what sparsifying drops arrives later") {
  Federation federation({.sites = 2});
  const Results plain = federation.run_job(simple_job("type: shift", 2, 2, 100'000));
  const Results small =
      federation.run_job(simple_job("type: shift", 2, 2, 100'000),
                         {"compression={task_data: {type: cast}, results: {type: quantize, bits: 4}}"});
  CHECK(small.model_bytes() == plain.model_bytes());
  const Json& bytes = small.rounds.at(1)["bytes"];
  for (const char* way : {"down", "up"})
    CHECK(bytes[way].get<int>() + bytes["saved"][way].get<int>() == 2 * plain.model_bytes().size());
  CHECK(bytes["down"] < 0.51 * 800'000);
  CHECK(bytes["up"] < 0.14 * 800'000);

  const Results sparse =
      federation.run_job(simple_job("type: shift", 2, 4), {"compression.results={type: sparsify, keep: 0.25}"});
  CHECK(values_of(sparse.model().at("t0")) == Numbers{1, 2, 3, 4});
}

}  // namespace muster::test
