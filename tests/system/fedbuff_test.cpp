// Asynchronous rounds.

#include <numbers>
#include <set>

#include "support/chaos.hpp"
#include "support/check.hpp"
#include "support/federation.hpp"

namespace muster::test {
namespace {

/// Site N runs `executors[N - 1]`.
std::string buffered_job(const std::string& options, const Names& executors, std::int64_t values = 4) {
  std::string job = fmt::format(R"(name: buffered
sites: {{min: {}}}
model: {{type: zeros, values: {}}}
server: {{controllers: [{{type: fedbuff, retry_delay: 0s, {}}}]}}
site:
  executors:
)",
                                executors.size(), values, options);
  for (std::size_t site = 0; site < executors.size(); ++site)
    job += fmt::format("    - {{tasks: train, sites: site-{}, {}}}\n", site + 1, executors[site]);
  return job;
}

/// Runs the job again in `simulate`, with the order of arrival that `results` has.
Results replayed(Federation& federation, const std::string& job, const Results& results, int sites) {
  const std::filesystem::path folder = federation.job(job);
  const Ran ran = muster({"simulate", folder, "--sites", std::to_string(sites), "--replay", results.folder, "--out",
                          folder.string() + "-out", "--plugins", test_plugin("probe"), "--set",
                          "server.controllers.0.rounds=" + results.summary["rounds"].dump()});
  REQUIRE_MESSAGE(ran.code == 0, ran.err);
  CHECK_HAS(ran.err, "The replay has given the same model");
  return Results(folder.string() + "-out");
}

}  // namespace

TEST_CASE("an update is the change from the model that its site began with, and weighs less with its age") {
  Federation federation({.sites = 3});
  // Site N has N samples, and moves the model N tenths of the way to N.
  const Results results = federation.run_job(buffered_job(
      R"(rounds: 4, buffer: 2, replay: ["site-1:1", "site-2:1 site-1:2", "site-1:3", "site-3:1:stale site-2:3"])",
      {"type: probe.pull, number: 1", "type: probe.pull, number: 2", "type: probe.pull, number: 3"}));
  const double first = 0.1;
  const double second = first + (((2 * 0.4 / std::numbers::sqrt2) + (0.1 * (1 - first))) / 3);
  const double third = second + (0.1 * (1 - second));
  CHECK(values_of(results.model().at("t0"))[0] ==
        doctest::Approx(third + (0.2 * (2 - second) / std::numbers::sqrt2)).epsilon(1e-6));
  CHECK(results.rounds[3]["sites"]["site-3"]["status"] == "stale");
  CHECK(results.rounds[3]["sites"]["site-3"]["staleness"] == 3);
  const Json shares = results.summary["shares"];
  CHECK(shares["site-3"] == Json{{"updates", 0}, {"dropped", 1}, {"share", 0}});
  CHECK(shares["site-1"]["updates"] == 3);
  const double of_second = (2.0 / 3 / std::numbers::sqrt2) + (1 / std::numbers::sqrt2);
  CHECK(shares["site-2"]["share"].get<double>() == doctest::Approx(of_second / (of_second + 2 + (1.0 / 3))));
  CHECK_HAS(results.summary["warnings"].dump(), "updates of site-3 have been dropped");
  CHECK_HAS(federation.admin({"job", "status", results.summary["id"]}).out, "with 0 updates; 1 more were too old");
}

TEST_CASE("an update that is older than max_staleness is dropped, also in a replay, which says if its model differs") {
  Federation federation({.sites = 2});
  const Names executors{"type: shift, delay: 5ms", "type: shift, add: 1000, delay: 100ms"};
  const std::string id =
      federation.submit(federation.job(buffered_job("rounds: 1000000, buffer: 1, max_staleness: 1", executors)));
  federation.await(id, "an update is dropped",
                   [](const Json& job) { return job.value(Json::json_pointer("/shares/site-2/dropped"), 0) > 0; });
  federation.admin({"job", "abort", id});
  const Results results = federation.download(id);
  for (const Json& round : results.rounds)
    for (const Json& site : round["sites"]) CHECK((site["status"] == "stale") == (site["staleness"] > 1));
  // A retune may have changed the limit, so the record decides.
  CHECK((replayed(federation, buffered_job("rounds: 1, buffer: 1", executors), results, 2).model_bytes() ==
         results.model_bytes()));
  const auto said = [&](const std::string& job, const char* sites) {
    const std::string folder = federation.job(job);
    return muster({"simulate", folder, "--sites", sites, "--replay", results.folder, "--out", folder + "-out"}).err;
  };
  CHECK_HAS(said(buffered_job("rounds: 1, buffer: 1", Names(2, "type: shift, add: 7")), "2"), "another model than");
  CHECK_HAS(said(buffered_job("rounds: 1000, buffer: 1", {"type: shift"}), "1"), "the replay needs the site site-2");
  CHECK_HAS(said(simple_job("type: shift", 2), "2"), "is of another job");
}

TEST_CASE("rounds go on without a site that is at work, lost or failing, and a pause loses no round") {
  Federation federation({.sites = 5, .server_yaml = "site_timeout: 1s"});
  const std::string id = federation.submit(federation.job(
      buffered_job("rounds: 1000000, buffer: 2", {"type: shift, delay: 5ms", "type: shift", "type: shift",
                                                  "type: shift, delay: 1h", "type: probe.faulty, fault: throw"})));
  const auto goes_on = [&] {
    const int round = federation.status(id)["round"];
    federation.await(id, "rounds commit", [&](const Json& job) { return job["round"] > round + 5; });
  };
  goes_on();
  federation.kill("site-3");
  federation.await_log("server", "site-3 is lost");
  goes_on();
  REQUIRE(federation.admin({"job", "pause", id}).code == 0);
  const Json paused = federation.status(id);
  CHECK(paused["shares"]["site-4"]["updates"] == 0);
  CHECK_HAS(paused["warnings"].dump(), "site-5 has failed");
  REQUIRE(federation.admin({"job", "resume", id}).code == 0);
  federation.await(id, "rounds commit", [&](const Json& job) { return job["round"] > paused["round"].get<int>() + 5; });
}

TEST_CASE("a round that cannot fill its buffer fails or waits, and says for whom") {
  Federation federation({.sites = 2, .server_yaml = "site_timeout: 1s"});
  CHECK_HAS(
      federation.run_job(buffered_job("rounds: 2, buffer: 2", {"type: shift", "type: probe.faulty, fault: throw"}))
          .summary["reason"]
          .dump(),
      "site-2 failed the task");
  const std::string id = federation.submit(federation.job(
      buffered_job("rounds: 2, buffer: 2, wait_for_sites: 1s", {"type: shift", "type: shift, delay: 1h"})));
  federation.await(id, "site-2 is awaited", [](const Json& job) {
    return job["reason"].dump().find("waiting for site-2 to finish") != std::string::npos;
  });
  federation.kill("site-2");
  CHECK_HAS(federation.await_end(id)["reason"].dump(), "site-2 did not come back within 1s");
}

TEST_CASE("no more sites are at work than the concurrency allows, and each gets its turn, also below an edge") {
  Federation federation({.sites = 4, .via = {{"edge-1", ""}, {"site-1", "edge-1"}, {"site-2", "edge-1"}}});
  const Results results =
      federation.run_job(buffered_job("rounds: 20, buffer: 2, concurrency: 1", Names(4, "type: shift")));
  // With one place, no update can be stale.
  CHECK(values_of(results.model().at("t0")) == Numbers(4, 20));
  for (const Json& site : results.summary["shares"]) CHECK(site["updates"] > 0);
}

TEST_CASE("through 30 kills every site counts, no update counts twice, and a replay gives the same bytes") {
  Federation federation({.sites = 4, .site_yaml = "fetch_interval: 50ms"});
  // These keep a count in their state, so an update that was lost or repeated would show in the replay.
  const auto job = [](const char* quick, const char* slow) {
    Names executors(3, fmt::format("type: probe.counter, delay: {}", quick));
    executors.push_back(fmt::format("type: probe.counter, delay: {}", slow));
    return buffered_job("rounds: 1000000, buffer: 2, server_optimizer: {momentum: 0.5}", executors, 50'000);
  };
  const Results results = kill_during(federation, job("10ms", "50ms"), 4, 30, 1);
  std::set<std::pair<std::string, int>> counted;
  std::map<std::string, int> updates;
  for (const Json& round : results.rounds)
    for (const auto& [site, entry] : round["sites"].items())
      if (round["result"] == "ok" && entry["status"] == "ok") {
        CHECK(counted.emplace(site, entry["began_in"]).second);
        ++updates[site];
      }
  CHECK(updates.size() == 4);
  for (const auto& [site, count] : updates) CHECK(results.summary["shares"][site]["updates"] == count);
  CHECK((replayed(federation, job("0s", "0s"), results, 4).model_bytes() == results.model_bytes()));
}

TEST_CASE("what cannot work with asynchronous rounds fails the job's check, with a reason") {
  Federation federation({.sites = 0, .start = false});
  for (const auto& [options, reason] : std::map<std::string, std::string>{
           {"buffer: 2, secure_aggregation: {threshold: 2}", "masks cancel only among sites that began from one model"},
           {"buffer: 2, scaffold: true", "control variates"},
           {"buffer: 2, edge_rounds: 2", "wait for its slowest site"},
           {"buffer: 2, cohort: 2", "\"concurrency\" says"},
           {"buffer: 2, aggregator: {type: median}", "a robust rule"},
           {"buffer: 2, aggregator: {type: alpha_fed}", "personal models"},
           {"buffer: 3", "a round needs 3 updates"},
           {"buffer: 1, replay: ['site-1:2']", "cannot arrive in round 1"}}) {
    const Ran ran =
        muster({"job", "check", federation.job(buffered_job("rounds: 2, " + options, Names(2, "type: shift")))});
    CHECK(ran.code != 0);
    CHECK_HAS(ran.err, reason);
  }
}

}  // namespace muster::test
