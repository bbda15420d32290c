// The options of a round.

#include <set>

#include "support/check.hpp"
#include "support/federation.hpp"
#include "wire/messages.pb.h"
#include "wire/routes.hpp"

namespace muster::test {
namespace {

/// site-1 runs `first`, and the others add 1 at once.
Names rules(const std::string& options, const std::string& first = "type: shift") {
  return {"server.controllers.0={type: fedavg, retry_delay: 0s, " + options + "}",
          "site.executors=[{tasks: train, sites: site-1, " + first + "}, {tasks: train, type: shift}]"};
}

Names took_part(const Json& round) {
  Names sites;
  for (const auto& [name, site] : round["sites"].items())
    if (site["status"] == "ok") sites.push_back(name);
  return sites;
}

}  // namespace

TEST_CASE("a random cohort follows the seed and the round, and first_come turns the rest away") {
  Federation federation({.sites = 4});
  const auto cohorts = [&](const std::string& options) {
    std::vector<Names> drawn;
    for (const Json& round :
         federation.run_job(simple_job("type: shift", 4), rules("rounds: 8, cohort: 2, " + options)).rounds) {
      CHECK(drawn.emplace_back(took_part(round)).size() == 2);
      if (options.ends_with("first_come")) CHECK(round["requests"]["join"]["reasons"]["cohort_full"] == 2);
    }
    return drawn;
  };
  const auto drawn = cohorts("select: random");
  CHECK(drawn == cohorts("select: random"));
  CHECK(std::set(drawn.begin(), drawn.end()).size() > 1);
  CHECK(cohorts("select: first_come").size() == 8);
}

TEST_CASE("a quorum lets a round go on without a straggler or a failure, after its grace") {
  Federation federation({.sites = 3});
  const std::string job = simple_job("type: shift", 3);
  const Results without =
      federation.run_job(job, rules("rounds: 2, quorum: 50%, grace: 100ms", "type: shift, delay: 1h"));
  CHECK(took_part(without.rounds.at(1)) == Names{"site-2", "site-3"});
  CHECK(without.rounds.at(1)["sites"]["site-1"]["status"] == "no_result");
  CHECK(took_part(
            federation.run_job(job, rules("rounds: 1, quorum: 2, grace: 1h", "type: shift, delay: 200ms")).rounds.at(0))
            .size() == 3);
  CHECK(federation.run_job(job, rules("rounds: 1, quorum: 2", "type: probe.faulty, fault: nan")).summary["state"] ==
        "completed");
  // 67% of 3 rounds up to all three.
  CHECK(federation.run_job(job, rules("rounds: 1, quorum: 67%", "type: probe.faulty, fault: nan")).summary["state"] ==
        "failed");
  CHECK_HAS(muster({"job", "check", federation.job(job), "--set", "server.controllers.0.quorum=0.8"}).err,
            "must be all, a count, or a percentage");
}

TEST_CASE("windows fail a round with no message arriving, and name who was silent") {
  Federation federation({.sites = 2});
  const auto reason = [&](const std::string& window) {
    const Results results = federation.run_job(
        simple_job("type: shift", 2), rules("rounds: 1, max_failed_rounds: 2, " + window, "type: shift, delay: 1h"));
    CHECK(results.rounds.size() == 2);
    CHECK(values_of(results.model().at("t0")) == Numbers(4, 0));
    return results.summary["reason"].get<std::string>();
  };
  CHECK_HAS(reason("result_window: 300ms"), "did not answer task \"train\" in round 1 in time (2 failures in a row)");
  CHECK_HAS(reason("round_timeout: 300ms"), "ran out of its round_timeout of 300ms waiting for site-1");
}

TEST_CASE("a skipped round is used up and keeps the model, and skips in a row still fail the job") {
  Federation federation({.sites = 1});
  const std::string faulty = "type: probe.faulty, fault: throw, from: 3";
  const Results results =
      federation.run_job(simple_job("type: shift", 1), rules("rounds: 4, on_failed_round: skip", faulty));
  CHECK(results.summary["state"] == "completed");
  CHECK(values_of(results.model().at("t0")) == Numbers(4, 2));
  CHECK(results.rounds.at(3)["round"] == 4);
  CHECK(results.rounds.at(3)["result"] == "failed");
  CHECK_HAS(federation.run_job(simple_job("type: shift", 1), rules("rounds: 9, on_failed_round: skip", faulty))
                .summary["reason"],
            "in round 5");
}

TEST_CASE("a lost site is waited for only while the quorum needs it, and for no longer than wait_for_sites") {
  for (const bool needed : {true, false}) {
    Federation federation({.sites = 2, .server_yaml = "site_timeout: 1s"});
    const std::string id = federation.submit(
        federation.job(simple_job("type: shift", 2)),
        rules(std::string("rounds: 2, grace: 1h, wait_for_sites: 300ms, quorum: ") + (needed ? "all" : "1"),
              "type: shift, delay: 1h"));
    federation.await(id, "site-1 alone works",
                     [](const Json& job) { return job["tasks"].size() == 1 && job["tasks"].contains("site-1"); });
    federation.kill("site-1");
    const Json ended = federation.await_end(id);
    CHECK(ended["state"] == (needed ? "failed" : "completed"));
    if (needed) CHECK_HAS(ended["reason"], "site-1 did not come back within 300ms");
  }
}

TEST_CASE("overloaded sites sit a round out, which goes ahead once more than half can run") {
  Federation federation({.sites = 3, .server_yaml = "site_timeout: 1h"});
  federation.stop("site-3");
  Client busy(Kit::load(federation.kit("site-3")));
  const auto report_load = [&](double load) {
    proto::Heartbeat beat;
    beat.set_first(true);
    beat.set_max_jobs(9);
    beat.mutable_machine()->set_load(load);
    busy.call(route::heartbeat, {beat.SerializeAsString()});
  };
  const auto start = [&](const std::string& sites) {
    Names overrides = rules("rounds: 1, max_load: 1000");
    overrides.push_back("sites=" + sites);
    proto::Fetch join;
    join.set_job(federation.submit(federation.job(simple_job("type: shift", 1)), overrides));
    join.set_hold_ms(1);
    busy.call(route::fetch, {join.SerializeAsString()});
    return join.job();
  };
  report_load(2000);
  const std::string ahead = start("{min: 3}");
  federation.await_end(ahead);
  CHECK(federation.download(ahead).rounds.at(0)["sites"].size() == 2);

  const std::string held = start("{min: 2, only: [site-1, site-3]}");
  federation.await(held, "it says why it waits",
                   [](const Json& job) { return job["reason"] == "waiting for the load at site-3 to fall to 1000"; });
  report_load(1);
  federation.await(held, "site-3 is asked", [](const Json& job) { return job["tasks"].contains("site-3"); });
  federation.admin({"job", "abort", held});

  report_load(2000);
  const std::string orphaned = start("{min: 2, only: [site-1, site-3]}");
  federation.await(orphaned, "it waits",
                   [](const Json& job) { return job["reason"].get<std::string>().find("load") != std::string::npos; });
  proto::Heartbeat goodbye;
  goodbye.set_last(true);
  goodbye.mutable_machine()->set_load(2000);
  busy.call(route::heartbeat, {goodbye.SerializeAsString()});
  federation.await(orphaned, "site-3 counts as lost, not as busy",
                   [](const Json& job) { return job["tasks"].contains("site-3"); });
  const Json site = Json::parse(federation.admin({"site", "list", "--json"}).out)[0];
  CHECK(site["free_memory_bytes"] > 0);
  CHECK_HAS(site["devices"][0], "cpu x");
}

TEST_CASE("earlier models are kept as checkpoints says, and can be downloaded by round") {
  Federation federation({.sites = 1});
  const std::string id =
      federation.run_job(simple_job("type: shift", 1), rules("rounds: 11, checkpoints: {every: 3, keep: 2}"))
          .summary["id"];
  const std::filesystem::path out = federation.folder() / "six";
  CHECK_HAS(federation.admin({"job", "download", id, "--round", "3", "--out", out}).err,
            "is not kept; it has 6, 9, 11");
  CHECK(federation.admin({"job", "download", id, "--round", "6", "--out", out}).code == 0);
  CHECK(values_of(Results(out).model().at("t0")) == Numbers(4, 6));
}

}  // namespace muster::test
