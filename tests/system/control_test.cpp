// Pausing, retuning and continuing jobs.

#include "support/check.hpp"
#include "support/federation.hpp"
#include "wire/bundle.hpp"
#include "wire/routes.hpp"

namespace muster::test {

TEST_CASE("a paused job holds through a restart, and resumes to the model of an undisturbed one") {
  Federation federation({.sites = 2});
  const std::string id = federation.submit(federation.job(simple_job("type: probe.counter, delay: 200ms", 2, 10)));
  federation.await(id, "a round commits", [](const Json& job) { return job["round"] >= 1; });
  for (int turn = 0; turn < 2; ++turn) CHECK_HAS(federation.admin({"job", "pause", id}).out, "paused");
  wait_until("its workers end", [&] { return children_of(federation.process("site-1").id()).empty(); });
  const int round = federation.status(id)["round"];
  federation.kill("server");
  federation.start("server");
  federation.await_sites(2);
  CHECK(federation.status(id)["state"] == "paused");
  CHECK(federation.status(id)["round"] == round);
  for (const char* command : {"resume", "resume", "pause", "resume"})
    CHECK(federation.admin({"job", command, id}).code == 0);
  federation.await_end(id);
  const Results results = federation.download(id);
  CHECK(values_of(results.model().at("t0")) == Numbers(4, 55));
  CHECK(results.rounds.size() == 10);
  for (const char* command : {"pause", "resume"})
    CHECK_HAS(federation.admin({"job", command, id}).err, "has already completed");
}

TEST_CASE("a resumed job and one that started meanwhile do not each hold a site that the other waits for") {
  Federation federation({.sites = 2});
  const auto start = [&] {
    const std::string id = federation.submit(federation.job(simple_job("type: shift, delay: 50ms", 2, 1'000'000)));
    federation.await(id, "a round commits", [](const Json& job) { return job["round"] >= 1; });
    return id;
  };
  const std::string first = start();
  federation.admin({"job", "pause", first});
  const std::string second = start();
  federation.admin({"job", "resume", first});
  federation.stop("server");
  federation.start("server");
  federation.stop("site-1");
  const int round = federation.status(second)["round"];
  federation.start("site-1");
  federation.await(second, "it goes on", [&](const Json& job) { return job["round"] > round + 1; });
  const int paused_at = federation.status(first)["round"];
  federation.admin({"job", "abort", second});
  CHECK(federation.await(first, "it has its turn",
                         [&](const Json& job) { return job["round"] > paused_at; })["state"] == "running");
}

TEST_CASE("a site that was away for the whole of a clone has its state in the next") {
  Federation federation({.sites = 2});
  std::string id = federation.run_job(simple_job("type: probe.counter", 2, 2)).summary["id"];
  const auto go_on = [&](int rounds, const std::string& quorum) {
    const Ran ran = federation.admin({"job", "clone", id, "--from-round", "last", "--wait", "--set",
                                      fmt::format("server.controllers.0.rounds={}", rounds), "--set",
                                      "server.controllers.0.quorum=" + quorum});
    REQUIRE_MESSAGE(ran.code == 0, ran.err);
    id = ran.out.substr(0, 12);
  };
  federation.stop("site-2");
  go_on(3, "1");
  federation.start("site-2");
  go_on(4, "all");
  CHECK(values_of(federation.download(id).model().at("t0")).front() == 1 + 2 + 3 + ((4 + 3) / 2.0));
}

TEST_CASE("a retune is checked first, is recorded, and reaches the server and the sites from the next round") {
  Federation federation({.sites = 2});
  const std::string id =
      federation.submit(federation.job(simple_job("type: probe.counter, delay: 50ms", 2, 1'000'000)));
  federation.await(id, "a round commits", [](const Json& job) { return job["round"] >= 1; });
  const auto retune = [&](const std::string& change) {
    return federation.admin({"job", "retune", id, "--set", change});
  };
  CHECK_HAS(retune("site.task_result_filters=[]").err, "a retune cannot set site.task_result_filters");
  CHECK_HAS(retune("server.controllers.0.rounds=0").err, "at least 1");
  CHECK(federation.status(id)["retunes"] == 0);

  CHECK(retune("site.executors.0.epochs=7").code == 0);
  CHECK(retune("server.controllers.0.cohort=1").code == 0);
  const int round = federation.status(id)["round"];
  federation.await(id, "rounds go on", [&](const Json& job) { return job["round"] >= round + 2; });
  CHECK(retune("server.controllers.0.rounds=1").code == 0);
  CHECK(federation.await_end(id)["state"] == "completed");
  const Results results = federation.download(id);
  CHECK(results.rounds.front()["metrics"]["train"]["epochs"] == 1);
  CHECK(results.rounds.back()["metrics"]["train"]["epochs"] == 7);
  CHECK(results.rounds.back()["sites"].size() == 1);
  CHECK(results.rounds.size() == results.summary["rounds"]);
  CHECK_HAS(read_text(results.folder / "job.yml"), "epochs: 7");
  CHECK_HAS(read_text(results.folder / "logs" / "server.log"), "retune 2 by admin: server.controllers.0.cohort=1");
}

TEST_CASE("a signed retune cannot touch more than a retune may, or serve another job") {
  Federation federation({.sites = 0});
  const std::string id = federation.submit(federation.job(simple_job("type: shift", 1)));
  Client admin(Kit::load(federation.kit("admin")));
  const auto send = [&](const proto::Bundle& retune) {
    proto::JobRequest request;
    request.set_job(id);
    *request.mutable_retune() = retune;
    admin.call(route::retune, {request.SerializeAsString()});
  };
  CHECK_FAILS(send(sign_retune(admin.kit(), id, 1, {"site.executors.0.type=probe.faulty"})), "a retune cannot set");
  CHECK_FAILS(send(sign_retune(admin.kit(), "000000000000", 1, {})), "not the next one of this job");
  CHECK_FAILS(send(sign_retune(Kit::load(federation.kit("server")), id, 1, {})), "may not control");
}

TEST_CASE("retune --restart begins a new job with the changes, and aborts the old one") {
  Federation federation({.sites = 1});
  const std::string old = federation.submit(federation.job(simple_job("type: shift, delay: 20ms", 1, 1'000'000)));
  federation.await(old, "a round commits", [](const Json& job) { return job["round"] >= 1; });
  const std::string id =
      federation.admin({"job", "retune", old, "--restart", "--set", "server.controllers.0.rounds=2"}).out.substr(0, 12);
  federation.await_end(id);
  CHECK(values_of(federation.download(id).model().at("t0")) == Numbers(4, 2));
  const Results kept = federation.download(old);
  CHECK(kept.summary["state"] == "aborted");
  CHECK(values_of(kept.model().at("t0")).front() >= 1);
}

TEST_CASE("a clone goes on from a round of a job that has ended, from the last with the sites' state") {
  Federation federation({.sites = 2});
  const std::string id = federation.run_job(simple_job("type: probe.counter", 2, 4)).summary["id"];
  const auto go_on = [&](const std::string& round) {
    const Ran ran = federation.admin(
        {"job", "clone", id, "--from-round", round, "--wait", "--set", "server.controllers.0.rounds=6"});
    REQUIRE_MESSAGE(ran.code == 0, ran.err);
    return values_of(federation.download(ran.out.substr(0, 12)).model().at("t0")).front();
  };
  CHECK(go_on("last") == 1 + 2 + 3 + 4 + 5 + 6);
  CHECK_HAS(federation.admin({"job", "clone", id, "--from-round", "3"}).err, "had saved state in round 3");
  const std::string stateless = federation.run_job(simple_job("type: shift", 2, 4)).summary["id"];
  const Ran earlier =
      federation.admin({"job", "clone", stateless, "--from-round", "3", "--wait", "--set", "site.executors.0.add=10"});
  CHECK(values_of(federation.download(earlier.out.substr(0, 12)).model().at("t0")).front() == 3 + 10);
  CHECK_HAS(federation.admin({"job", "clone", id, "--from-round", "1"}).err, "is not kept; it has 2, 3, 4");
}

TEST_CASE("a retune cannot ask for more results than the job has sites") {
  Federation federation({.sites = 2});
  const std::string id = federation.submit(federation.job(simple_job("type: shift, delay: 1h", 2)));
  federation.await_running(id, 2);
  for (const std::string change :
       {"0.quorum=3", "0.quorum=\"99\"", "0.quorum='3'", "00.quorum=!!str 3", "0.quorum=3 # 50%"})
    CHECK_HAS(federation.admin({"job", "retune", id, "--set", "server.controllers." + change}).err,
              "cannot be met by the job's 2 sites");
  CHECK(federation.admin({"job", "retune", id, "--set", "server.controllers.0.quorum=50%"}).code == 0);
}

TEST_CASE("a slip in a retune that only the sites can see pauses the job, until another retune corrects it") {
  Federation federation({.sites = 2, .start = false, .via = {{"edge-1", ""}, {"site-2", "edge-1"}}});
  federation.configure("server", "plugins: []");
  for (const char* name : {"server", "edge-1", "site-1", "site-2"}) federation.start(name);
  const std::string id =
      federation.submit(federation.job(simple_job("type: probe.counter, delay: 20ms, sites: site-1", 2, 1'000'000)),
                        {"site.executors.1={tasks: train, type: probe.counter, sites: site-2}"});
  const auto await_rounds = [&] {
    const int round = federation.status(id)["round"];
    const Json now = federation.await(
        id, "rounds go on", [&](const Json& job) { return job["round"] > round + 1 || job["state"] != "running"; });
    REQUIRE_MESSAGE(now["state"] == "running", now.dump());
  };
  const auto slip = [&](const std::string& change) {
    REQUIRE(federation.admin({"job", "retune", id, "--set", "site.executors." + change}).code == 0);
    const Json now = federation.await(id, "it stops", [](const Json& job) { return job["state"] != "running"; });
    REQUIRE_MESSAGE(now["state"] == "paused", now.dump());
    return now["reason"].get<std::string>();
  };
  const auto correct = [&](const std::string& change) {
    REQUIRE(federation.admin({"job", "retune", id, "--set", "site.executors." + change}).code == 0);
    federation.admin({"job", "resume", id});
    await_rounds();
  };
  federation.await(id, "it starts", [](const Json& job) { return job["round"] > 0; });
  CHECK_HAS(slip("0.epochs=many"), "site-1 cannot run it with retune 1 (--set site.executors.0.epochs");
  correct("0.epochs=2");
  CHECK_HAS(slip("1.steps=2"), "site-2 cannot run it with retune 3 (--set site.executors.1.steps: unknown option");
  correct("1.steps=null");
  for (const Json& attempt : federation.download(id).rounds) CHECK(attempt["reason"] == "");

  slip("1.steps=2");
  federation.admin({"job", "resume", id});
  CHECK_HAS(federation.await_end(id)["reason"].get<std::string>(), "unknown option \"steps\"");
}

}  // namespace muster::test
