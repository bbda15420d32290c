#include <csignal>

#include <sys/resource.h>

#include "support/chaos.hpp"
#include "support/check.hpp"

namespace muster::test {

namespace fs = std::filesystem;

TEST_CASE("30 kills of the server, agents and workers leave the model of an undisturbed run") {
  Federation federation({.sites = 3});
  const auto [disturbed, calm] = run_with_kills(federation, 3, 30, 1);
  CHECK((disturbed.model_bytes() == calm.model_bytes()));
  const double rounds = disturbed.summary["rounds"];
  CHECK(values_of(disturbed.model().at("t0")).front() == rounds * (rounds + 1) / 2);
}

TEST_CASE("five crashes with no commit between them fail a job, and clean stops do not count") {
  Federation federation({.sites = 1});
  const std::string id = federation.submit(federation.job(simple_job("type: shift, delay: 1h", 1)));
  federation.await_running(id, 1);
  for (int restart = 1; restart <= 10; ++restart) {
    CHECK(federation.status(id)["state"] == "running");
    if (restart <= 5)
      federation.stop("server");
    else
      federation.kill("server");
    federation.start("server");
  }
  CHECK_HAS(federation.status(id)["reason"], "the server crashed 5 times");
  federation.kill("server");
  federation.start("server");
  CHECK(federation.status(id)["state"] == "failed");
}

TEST_CASE("a worker that is killed from outside fails no attempt, until it is the third at one task") {
  Federation federation({.sites = 1});
  const std::string id = federation.submit(federation.job(simple_job("type: probe.counter, delay: 1h", 1)),
                                           {"server.controllers.0.max_failed_rounds=1"});
  std::vector<int> killed;
  for (int turn = 0; turn < 3; ++turn) {
    wait_until("a new worker is at the task", [&] {
      const Ran stats = federation.admin({"job", "stats", id, "--json"});
      return stats.out.find("running") != std::string::npos && children_of(federation.process("site-1").id()) != killed;
    });
    CHECK(federation.status(id)["state"] == "running");
    killed = children_of(federation.process("site-1").id());
    kill(killed.at(0), SIGKILL);
  }
  CHECK_HAS(federation.await_end(id)["reason"], "killed by signal 9");
}

TEST_CASE("a restart does not close a join window on a site that is still at the task") {
  Federation federation({.sites = 1});
  const std::string id = federation.submit(
      federation.job(simple_job("type: shift, delay: 3s", 1)),
      {"server.controllers.0={type: fedavg, rounds: 1, select: first_come, join_window: 500ms, max_failed_rounds: 1}"});
  federation.await_running(id, 1);
  federation.kill("server");
  federation.start("server");
  CHECK(federation.await_end(id)["state"] == "completed");
}

TEST_CASE("an abort that cannot be stored is refused") {
  Federation federation({.sites = 0});
  const std::string id = federation.submit(federation.job(simple_job("type: shift", 1)));
  const rlimit limit{.rlim_cur = 1, .rlim_max = RLIM_INFINITY};
  REQUIRE(prlimit(federation.process("server").id(), RLIMIT_FSIZE, &limit, nullptr) == 0);
  CHECK(federation.admin({"job", "abort", id}).code == 1);
  CHECK(federation.status(id)["state"] == "queued");
}

TEST_CASE("a disk that takes no more fails the job with the cause, and its last round stays downloadable") {
  // Results of this size stay in memory and the commit's write fails. Larger ones fail in the spool.
  for (const std::int64_t values : {250'000, 1'000'000}) {
    Federation federation({.sites = 1});
    const std::string id =
        federation.submit(federation.job(simple_job("type: shift, delay: 20ms", 1, 1'000'000, values)));
    federation.await(id, "rounds commit", [](const Json& job) { return job["round"] >= 2; });
    const rlimit limit{.rlim_cur = 900'000, .rlim_max = RLIM_INFINITY};
    REQUIRE(prlimit(federation.process("server").id(), RLIMIT_FSIZE, &limit, nullptr) == 0);
    const Json ended = federation.await_end(id);
    CHECK_HAS(ended["reason"], "cannot write");
    CHECK_HAS(ended["reason"], "File too large");
    CHECK((values_of(federation.download(id).model().at("t0")) == Numbers(values, ended["round"].get<double>())));
  }
}

TEST_CASE("a truncated checkpoint fails the job with its file's name, and the round before it can be had") {
  Federation federation({.sites = 1});
  const std::string id =
      federation.submit(federation.job(simple_job("type: shift, delay: 20ms", 1, 1'000'000, 50'000)));
  federation.await(id, "rounds commit", [](const Json& job) { return job["round"] >= 3; });
  federation.admin({"job", "pause", id});
  federation.stop("server");
  federation.start("server");
  const Results whole = federation.download(id);
  for (const auto& entry : fs::directory_iterator(federation.kit("server") / "workspace" / "jobs" / id / "blobs"))
    if (read_text(entry.path()) == whole.model_bytes()) fs::resize_file(entry.path(), 1000);
  federation.admin({"job", "resume", id});
  CHECK_HAS(federation.await_end(id)["reason"], "is damaged: it has 1000 bytes");
  const Results rescued = federation.download(id);
  CHECK(rescued.summary["rounds"] == whole.summary["rounds"].get<int>() - 1);
  CHECK(values_of(rescued.model().at("t0")).back() == rescued.summary["rounds"].get<double>());
  CHECK_HAS(rescued.summary["warnings"][0], "cannot be read");
}

TEST_CASE("a job that fails in its final evaluation keeps its last good round") {
  Federation federation({.sites = 1});
  const Results results = federation.run_job(simple_job("type: shift", 1, 3),
                                             {"server.controllers.0.evaluate={test: {every: 10}}",
                                              "site.executors.1={tasks: evaluate, type: probe.faulty, fault: throw}"});
  CHECK_HAS(results.summary["reason"], "site-1 failed task \"evaluate\" in round 3");
  CHECK(values_of(results.model().at("t0")) == Numbers(4, 2));
}

}  // namespace muster::test
