#include <csignal>
#include <numeric>

#include <muster/safetensors.hpp>

#include "support/check.hpp"
#include "support/federation.hpp"
#include "wire/messages.pb.h"
#include "wire/routes.hpp"

namespace muster::test {
namespace {

using doctest::Approx;
using Group = std::vector<int>;

Federation::Setup two_edges(const std::string& yaml = "") {
  return {.sites = 6,
          .server_yaml = yaml,
          .via = {{"edge-1", ""},
                  {"edge-2", ""},
                  {"site-1", "edge-1"},
                  {"site-2", "edge-1"},
                  {"site-3", "edge-1"},
                  {"site-4", "edge-2"},
                  {"site-5", "edge-2"},
                  {"site-6", "edge-2"}}};
}

/// Site n has n samples, and moves the model n tenths of the way to n.
std::string pulling_job(int rounds, const std::string& options = "", int values = 4) {
  std::string job = fmt::format(
      "name: pull\nsites: {{min: 6}}\nmodel: {{type: zeros, values: {}}}\nserver: {{controllers: [{{type: fedavg, "
      "rounds: {}, {}}}]}}\nsite:\n  executors:\n"
      "    - {{tasks: evaluate, type: probe.scores, losses: [9, 8, 7, 1, 5, 4, 3, 2, 6]}}\n",
      values, rounds, options);
  for (int site = 1; site <= 6; ++site)
    job += fmt::format("    - {{tasks: train, sites: site-{0}, type: probe.pull, number: {0}}}\n", site);
  return job;
}

double samples_of(const Group& sites) { return std::reduce(sites.begin(), sites.end()); }

/// The same by hand.
double after_rounds(double model, const Group& sites, int rounds) {
  for (; rounds > 0; --rounds)
    model = std::transform_reduce(sites.begin(), sites.end(), 0.0, std::plus(),
                                  [&](int n) { return n * (model + (n / 10.0 * (n - model))); }) /
            samples_of(sites);
  return model;
}

double hierarchical(const std::vector<Group>& groups, int rounds, int edge_rounds) {
  double model = 0;
  for (; rounds > 0; --rounds)
    model = std::transform_reduce(
                groups.begin(), groups.end(), 0.0, std::plus(),
                [&](const Group& own) { return samples_of(own) * after_rounds(model, own, edge_rounds); }) /
            21;
  return model;
}

double value_in(const Results& results, const std::string& file = "model.safetensors") {
  return values_of(load_safetensors(results.folder / file).at(0)).at(0);
}

}  // namespace

TEST_CASE("an unchanged job gives the flat model through edges, whose traffic is that of one site each") {
  Federation federation(two_edges());
  const double flat = after_rounds(0, {1, 2, 3, 4, 5, 6}, 3);
  for (const char* options : {"", "edge_rounds: 1"}) {
    const Results results = federation.run_job(pulling_job(3, options, 10'000));
    CHECK(std::abs(value_in(results) - flat) < 1e-6);
    const Json& last = results.rounds.back();
    CHECK(last["bytes"]["down"] == 2 * results.model_bytes().size());
    CHECK(last["bytes"]["up"] == 2 * results.model_bytes().size());
    CHECK(last["sites"]["site-5"]["samples"] == 5);
  }
  // These need each update. Sorted, they are 0.1, 0.4, 0.9, 1.6, 2.5 and 3.6.
  CHECK(value_in(federation.run_job(pulling_job(1, "aggregator: {type: median}"))) == Approx(1.6));
  CHECK(std::abs(value_in(federation.run_job(pulling_job(3, "secure_aggregation: {threshold: 4}"))) - flat) < 1e-6);
  CHECK(value_in(federation.run_job(
            pulling_job(3), {"compression={task_data: {type: quantize}, results: {type: quantize}}"})) == Approx(flat));
  const Results cohort = federation.run_job(pulling_job(1, "cohort: 4"));
  CHECK(cohort.rounds.at(0)["sites"].size() == 4);
  CHECK_HAS(federation.admin({"site", "list"}).out, "(edge)\n  site-4");
  wait_until("a site has the result", [&] {
    return std::filesystem::exists(federation.kit("site-4") / "workspace/results" /
                                   cohort.summary["id"].get<std::string>());
  });
}

TEST_CASE("edges run rounds of their own, and their histories and best models reach the result folder") {
  Federation federation(two_edges());
  const Results results =
      federation.run_job(pulling_job(3, "edge_rounds: 3, edge: {evaluate: {val: {}}, checkpoints: {keep: 2}}"));
  CHECK(std::abs(value_in(results) - hierarchical({{1, 2, 3}, {4, 5, 6}}, 3, 3)) < 1e-6);
  CHECK(read_lines(results.folder / "edges/edge-2/rounds.jsonl").size() == 9);
  CHECK_HAS(read_text(results.folder / "edges/edge-1/history/val.csv"), "\n9,site-3,");
  CHECK(Json::parse(read_text(results.folder / "edges/edge-1/summary.json"))["best"]["val"]["round"] == 4);
  CHECK(value_in(results, "edges/edge-1/best/val.safetensors") ==
        Approx(after_rounds(hierarchical({{1, 2, 3}, {4, 5, 6}}, 1, 3), {1, 2, 3}, 1)));
  CHECK(std::distance(std::filesystem::directory_iterator(federation.kit("edge-1") / "workspace/jobs" /
                                                          results.summary["id"].get<std::string>() / "checkpoints"),
                      {}) == 2);

  const Results early = federation.run_job(
      pulling_job(1, "edge_rounds: 9, edge: {cohort: 1, evaluate: {val: {}}, early_stopping: {patience: 1}}"));
  const std::vector<Json> rounds = read_lines(early.folder / "edges/edge-1/rounds.jsonl");
  CHECK(rounds.size() == 5);
  CHECK(rounds.at(0)["requests"]["result"]["accepted"] == 1 + 3);
}

TEST_CASE("alpha_fed gives each edge its own model, which is evaluated on its own sites and survives a restart") {
  Federation federation(two_edges());
  const std::string id = federation.submit(
      federation.job(
          pulling_job(4, "edge_rounds: 2, evaluate: {test: {}}, aggregator: {type: alpha_fed, alpha: {edge-2: 0.5}}")),
      {"site.executors.1.delay=200ms"});
  federation.await(id, "a round commits", [](const Json& job) { return job["round"] >= 1; });
  federation.kill("server");
  federation.start("server");
  REQUIRE(federation.await_end(id)["state"] == "completed");
  double first = 0;
  double second = 0;
  for (int round = 0; round < 4; ++round) {
    const auto [a, b] = std::pair(after_rounds(first, {1, 2, 3}, 2), after_rounds(second, {4, 5, 6}, 2));
    first = (0.9 * a) + (0.1 * b);
    second = (a + b) / 2;
  }
  const Results results = federation.download(id);
  CHECK(std::abs(value_in(results, "personal/edge-1.safetensors") - first) < 1e-6);
  CHECK(std::abs(value_in(results, "personal/edge-2.safetensors") - second) < 1e-6);
  CHECK(results.summary["metrics"]["test@edge-2"]["first"].get<double>() == Approx(second));
}

TEST_CASE("in a flat federation alpha_fed gives each site its own model") {
  Federation federation({.sites = 3});
  const Results results =
      federation.run_job(simple_job("type: shift, sites: site-1, add: 0}\n    - {tasks: train, type: shift, sites: "
                                    "site-2, add: 10}\n    - {tasks: train, type: shift, add: 20, samples: 2",
                                    3),
                         {"server.controllers.0.aggregator={type: alpha_fed}"});
  CHECK(value_in(results, "personal/site-1.safetensors") == Approx(5.0 / 3));
  CHECK(value_in(results, "personal/site-2.safetensors") == Approx(31.0 / 3));
  CHECK(value_in(results, "personal/site-3.safetensors") == Approx(18.5));
}

TEST_CASE("rounds at the edges follow the job's rules for tensors, cohorts and lost sites") {
  Federation federation(two_edges("site_timeout: 1s"));
  const Results partial = federation.run_job(
      pulling_job(1, "edge_rounds: 1"),
      {"site.task_result_filters=[{sites: [site-1, site-4, site-5, site-6], type: exclude, tensors: t0}]"});
  CHECK(value_in(partial) == Approx(after_rounds(0, {2, 3}, 1)));
  CHECK(federation.run_job(pulling_job(3, "cohort: 3, edge_rounds: 2, edge: {quorum: 3}")).rounds.size() == 3);
  CHECK_FAILS(federation.submit(federation.job(pulling_job(1, "edge_rounds: 1")),
                                {"server.task_data_filters=[{sites: site-1, type: exclude, tensors: t0}]"}),
              "all train one model");
  const Results personal = federation.run_job(pulling_job(1, "cohort: 1, aggregator: {type: alpha_fed}"));
  CHECK(std::min(value_in(personal, "personal/edge-1.safetensors"),
                 value_in(personal, "personal/edge-2.safetensors")) == 0);

  for (const char* options : {"quorum: 5, edge_rounds: 2, wait_for_sites: 2s", "cohort: 2, select: first_come"}) {
    const std::string id =
        federation.submit(federation.job(pulling_job(1'000'000, options)), {"site.executors.2.delay=20ms"});
    federation.await(id, "a round commits", [](const Json& job) { return job["round"] >= 1; });
    federation.admin({"job", "pause", id});
    federation.kill("site-1");
    federation.await_sites(7);
    const int paused_at = Json::parse(federation.admin({"job", "resume", id, "--json"}).out)["round"];
    federation.await(id, "the job goes on", [&](const Json& job) { return job["round"] > paused_at + 10; });
    federation.admin({"job", "abort", id});
    federation.start("site-1");
  }
}

TEST_CASE("a site whose result an edge has refused trains again, rather than send the same") {
  Federation federation({.sites = 1, .via = {{"edge-1", ""}, {"site-1", "edge-1"}}});
  const Results results = federation.run_job(simple_job("type: probe.faulty, fault: nan, attempts: 1", 1),
                                             {"server.controllers.0.edge_rounds=2"});
  REQUIRE_MESSAGE(results.summary["state"] == "completed", results.summary.dump());
  CHECK(value_in(results) == 2);
}

TEST_CASE("an edge refuses the settings that only a server heeds") {
  const Federation federation({.sites = 0, .start = false, .via = {{"edge-1", ""}}});
  for (const std::string& key : Names{"max_jobs", "lease", "metrics_listen", "plugins", "policy"}) {
    write_file(federation.kit("edge-1") / "edge.yml", key + ": 1");
    CHECK_HAS(muster({"edge", "start", "--kit", federation.kit("edge-1")}).err, key + "\" for an edge");
  }
}

TEST_CASE("three tiers work, with sites at each") {
  Federation federation({.sites = 6,
                         .via = {{"edge-1", ""},
                                 {"edge-2", "edge-1"},
                                 {"site-2", "edge-1"},
                                 {"site-3", "edge-1"},
                                 {"site-4", "edge-2"},
                                 {"site-5", "edge-2"},
                                 {"site-6", "edge-2"}}});
  const Results plain = federation.run_job(pulling_job(3));
  CHECK(std::abs(value_in(plain) - after_rounds(0, {1, 2, 3, 4, 5, 6}, 3)) < 1e-6);
  CHECK(plain.rounds.back()["bytes"]["up"] == 2 * plain.model_bytes().size());
  // site-1 has no edge, and trains once.
  const Results nested = federation.run_job(pulling_job(1, "edge_rounds: 3"));
  CHECK(std::abs(value_in(nested) -
                 ((0.1 + (5 * after_rounds(0, {2, 3}, 3)) + (15 * after_rounds(0, {4, 5, 6}, 3))) / 21)) < 1e-6);
  CHECK(std::filesystem::exists(nested.folder / "edges/edge-2/rounds.jsonl"));
  CHECK_HAS(federation.admin({"site", "list"}).out, "\n    site-4");
}

TEST_CASE("an edge that is killed mid-round changes no byte of the model") {
  Federation federation(two_edges());
  for (const char* options : {"", "edge_rounds: 2"}) {
    // site-1 keeps state, and is slow.
    const Names changes{"site.executors.1={tasks: train, sites: site-1, type: probe.counter, delay: 150ms}"};
    const Results calm = federation.run_job(pulling_job(5, options), changes);
    const std::string id = federation.submit(federation.job(pulling_job(5, options)), changes);
    for (const int round : {1, 3}) {
      federation.await(id, "a round is under way",
                       [&](const Json& job) { return job["round"] >= round && job["tasks"].contains("site-1"); });
      federation.kill("edge-1");
      federation.start("edge-1");
    }
    REQUIRE(federation.await_end(id)["state"] == "completed");
    const Results disturbed = federation.download(id);
    CHECK(disturbed.model_bytes() == calm.model_bytes());
    CHECK(disturbed.rounds.size() == 5);
  }
}

TEST_CASE("a job goes on without an edge if its quorum allows, and the edge joins again halfway") {
  Federation federation(two_edges("site_timeout: 1s"));
  const std::string id = federation.submit(federation.job(simple_job("type: shift, delay: 20ms", 6, 1'000'000)),
                                           {"server.controllers.0.quorum=3", "server.controllers.0.grace=1m"});
  const auto await_round_of = [&](int sites) {
    wait_until("such a round commits", [&] {
      const std::vector<Json> rounds = federation.download(id).rounds;
      return !rounds.empty() && std::ranges::count_if(rounds.back()["sites"],
                                                      [](const Json& site) { return site["status"] == "ok"; }) == sites;
    });
  };
  await_round_of(6);
  federation.kill("edge-2");
  await_round_of(3);
  federation.start("edge-2");
  await_round_of(6);
  federation.admin({"job", "abort", id});
  const Results results = federation.download(id);
  CHECK(value_in(results) == results.summary["rounds"].get<double>());
}

TEST_CASE("progress, stats, aborts, pauses, errors, refusals and revocations pass through an edge") {
  Federation federation({.sites = 2, .via = {{"edge-1", ""}, {"site-1", "edge-1"}, {"site-2", "edge-1"}}});
  const std::string id = federation.submit(federation.job(simple_job("type: probe.counter, delay: 1h", 2)));
  const auto await_progress = [&] {
    federation.await(id, "progress arrives", [](const Json& job) {
      return job["tasks"].contains("site-2") && job["tasks"]["site-2"]["progress"] == 0.5;
    });
  };
  await_progress();
  CHECK_HAS(federation.admin({"job", "stats", id}).out, "site-2  running  train");
  federation.admin({"job", "abort-task", id});
  federation.await_log("server", "(task_aborted)");
  federation.admin({"job", "pause", id});
  wait_until("the worker has gone", [&] { return children_of(federation.process("site-2").id()).empty(); });
  federation.admin({"job", "resume", id});
  await_progress();
  CHECK_HAS(read_text(federation.download(id).folder / "logs/sites/site-2.log"), "count = 1");
  federation.admin({"job", "abort", id});

  CHECK_HAS(federation.run_job(simple_job("type: probe.faulty, fault: throw", 2)).summary["reason"],
            "the disk is on fire");
  CHECK_HAS(federation.run_job(simple_job("type: probe.faulty, fault: nan", 2)).summary["reason"], "holds a NaN");
  CHECK_HAS(
      federation.run_job(simple_job("type: probe.faulty, fault: throw", 2), {"server.controllers.0.edge_rounds=2"})
          .summary["reason"],
      "at edge-1, site-");
  federation.configure("site-2", "policy: {submitters: [lead]}");
  CHECK_HAS(federation.run_job(simple_job("type: shift", 2)).summary["reason"],
            "site-2 refused the job: its submitter");

  federation.admin({"cert", "revoke", "site-2"});
  federation.await_log("site-2", "the certificate of site-2 was revoked");
  federation.admin({"site", "disable", "edge-1"});
  federation.await_sites(0);
  federation.admin({"site", "enable", "edge-1"});
  federation.await_sites(2);
}

TEST_CASE("an edge can speak only for the sites provisioned under it, which cannot go round it") {
  Federation federation({.sites = 2, .start = false, .via = {{"edge-1", ""}, {"edge-2", ""}, {"site-1", "edge-1"}}});
  for (const char* name : {"server", "edge-1", "site-1"}) federation.start(name);
  const std::string id = federation.submit(federation.job(simple_job("type: shift, delay: 1h", 1)));
  federation.await_running(id, 1);
  Client other(Kit::load(federation.kit("edge-2")));
  proto::News news;
  for (const char* site : {"site-1", "site-2"}) {
    proto::Presence& claim = *news.add_below();
    claim.set_name(site);
    claim.set_online(site == std::string("site-2"));
    claim.set_certificate(read_text(federation.kit(site) / "cert.pem"));
  }
  other.call(route::news, {news.SerializeAsString()});
  federation.await_sites(2);
  CHECK(federation.admin({"site", "list"}).out.find("site-2") == std::string::npos);
  proto::Result result;
  result.mutable_peer()->set_job(id);
  result.add_parts()->set_site("site-1");
  CHECK_HAS(other.call(route::result, {result.SerializeAsString()}), "edge-2 cannot speak for site-1");
  proto::JobRequest request;
  request.set_job(id);
  CHECK_FAILS(other.call(route::bundle, {request.SerializeAsString()}), "edge-2 is not part of job");

  Kit direct = Kit::load(federation.kit("site-1"));
  Kit stranger = Kit::load(federation.kit("site-2"));
  std::swap(direct.servers, stranger.servers);
  CHECK_FAILS(Client(direct).call(route::hello, {}), "site-1 is provisioned to dial edge-1");
  CHECK_FAILS(Client(stranger).call(route::hello, {}), "site-2 is provisioned to dial the server");
}

TEST_CASE("a simulation with edges has the same shape") {
  Federation federation({.sites = 0, .start = false});
  run_ok({{program(), "simulate", federation.job(pulling_job(2, "edge_rounds: 3")), "--sites", "6", "--edges", "2",
           "--plugins", test_plugin("probe"), "--out", federation.folder() / "out"}});
  CHECK(std::abs(value_in(Results(federation.folder() / "out")) - hierarchical({{1, 2, 3}, {4, 5, 6}}, 2, 3)) < 1e-6);
  CHECK_HAS(muster({"job", "check", federation.job(pulling_job(1, "edge_rounds: 2, aggregator: {type: median}"))}).err,
            "go with no robust rule");
  CHECK_HAS(muster({"job", "check", federation.job(pulling_job(1, "edge: {cohort: 2}"))}).err, "needs \"edge_rounds\"");
}

}  // namespace muster::test
