#include "support/check.hpp"
#include "support/federation.hpp"

namespace muster::test {

namespace fs = std::filesystem;

TEST_CASE("an executor that segfaults or loops for ever costs only its worker") {
  Federation federation({.sites = 1, .site_yaml = "abort_grace: 200ms"});
  const std::string once = "server.controllers.0.max_failed_rounds=1";
  CHECK(federation.run_job(simple_job("type: probe.faulty, fault: segfault", 1), {once}).summary["reason"] ==
        "site-1 failed task \"train\" in round 1 (execution_exception): the worker process was killed by signal 11 "
        "(SIGSEGV)");
  CHECK(federation.run_job(simple_job("type: probe.faulty, fault: segfault, attempts: 1", 1)).summary["state"] ==
        "completed");

  for (const std::string command : {"abort-task", "abort"}) {
    const std::string id = federation.submit(federation.job(simple_job("type: probe.faulty, fault: loop", 1)), {once});
    federation.await(id, "it loops", [](const Json& job) {
      return job["tasks"].contains("site-1") && job["tasks"]["site-1"]["progress"] > 0;
    });
    federation.admin({"job", command, id});
    const Json ended = federation.await_end(id);
    if (command == "abort-task")
      CHECK_HAS(ended["reason"],
                "site-1 failed task \"train\" in round 1 (task_aborted): the task ignored its abort signal for 200ms, "
                "so the worker process was killed by signal 9");
  }
  CHECK(federation.run_job(simple_job("type: shift", 1)).summary["state"] == "completed");
  wait_until("no worker is left", [&] { return children_of(federation.process("site-1").id()).empty(); });
}

TEST_CASE("a job's code is not even loaded until a site's policy approves it") {
  Federation federation({.sites = 1, .site_yaml = "plugins: []", .server_yaml = "plugins: []"});
  const fs::path job = federation.job(simple_job("type: probe.counter", 1, 2));
  write_file(job / "plugins" / "probe.so", file_bytes(test_plugin("probe")));
  const std::string digest = Json::parse(muster({"job", "check", job, "--json"}).out)["code"]["digest"];
  CHECK(federation.await_end(federation.submit(job))["reason"] ==
        "site-1 refused the job: it carries code (plugins/probe.so); approve digest " + digest +
            " under policy.job_code in site.yml");
  CHECK(children_of(federation.process("site-1").id()).empty());
  CHECK_HAS(
      federation.admin({"job", "submit", job, "--set", "server.controllers.0.aggregator={type: probe.first}"}).err,
      "under policy.job_code in server.yml");
  CHECK(
      run_ok({.command = {"cat", fmt::format("/proc/{}/maps", federation.process("server").id())}}).find("probe.so") ==
      std::string::npos);

  federation.configure("site-1", "plugins: []\npolicy: {job_code: [" + digest + "]}");
  CHECK(federation.await_end(federation.submit(job))["state"] == "completed");
  write_file(job / "scripts" / "more.sh", std::string("true"));
  CHECK(federation.await_end(federation.submit(job))["state"] == "failed");
}

TEST_CASE("an installed plugin makes no process load a heavy module that its job does not need") {
  Federation federation({.sites = 1});
  const std::string id = federation.submit(federation.job(simple_job("type: probe.counter", 1, 1'000'000)));
  federation.await(id, "a round has ended", [](const Json& job) { return job["round"] > 1; });
  const int agent = federation.process("site-1").id();
  for (const int process : {federation.process("server").id(), agent, children_of(agent).at(0)}) {
    const std::string mapped = run_ok({.command = {"cat", fmt::format("/proc/{}/maps", process)}});
    CHECK((mapped.find("/on-demand/") == std::string::npos));
    CHECK((mapped.find("libmuster") != std::string::npos));
  }
}

TEST_CASE("the options of a component that only sites have are checked there, before round 1") {
  Federation federation({.sites = 1, .server_yaml = "plugins: []"});
  const Results results = federation.run_job(simple_job("type: probe.counter, dealy: 1s", 1));
  CHECK(results.summary["reason"] ==
        "site-1 refused the job: job.yml:9: unknown option \"dealy\" for probe.counter; did you mean \"delay\"?");
  CHECK(results.rounds.empty());
}

TEST_CASE("a plugin that cannot be used is named, with the cause") {
  const TemporaryFolder folder;
  write_file(folder.path() / "twin.so", read_text(test_plugin("probe"), -1) + "another build");
  write_file(folder.path() / "copy.so", file_bytes(test_plugin("probe")));
  CHECK(muster({"components", "--plugins", test_plugin("probe"), "--plugins", folder.path() / "copy.so"}).code == 0);
  write_file(folder.path() / "text.so", std::string(200, 'x'));
  const auto load = [](const fs::path& plugin) {
    const Ran ran = muster({"components", "--plugins", test_plugin("probe"), "--plugins", plugin});
    CHECK(ran.code == 2);
    CHECK_HAS(ran.err, plugin.string());
    return ran.err;
  };
  CHECK_HAS(load(test_plugin("other_version")), "built for plugin API version 99, and this Muster has version 2");
  CHECK_HAS(load(test_plugin("no_entry")), "lacks the symbol muster_api_version");
  CHECK_HAS(load(folder.path() / "twin.so"),
            "the executor \"probe.faulty\" is already registered by " + test_plugin("probe").string());
  CHECK_HAS(load(folder.path() / "text.so"), "invalid ELF header");
  CHECK_HAS(load(folder.path() / "absent"), "no such file");
}

TEST_CASE("components lists every option that a constructor declares") {
  CHECK_HAS(muster({"components"}).out, "cross_site_eval");
  CHECK(Json::parse(muster({"components", "filter", "--json"}).out).size() == 10);
  const std::string fedavg = muster({"components", "fedavg"}).out;
  CHECK_HAS(fedavg, "rounds: a whole number of at least 1; required");
  CHECK_HAS(fedavg, "evaluate.test.every: a whole number of at least 1; default 1");
  CHECK_HAS(muster({"components", "fedagv"}).err, "did you mean \"fedavg\"?");
}

TEST_CASE("a controller's verbs call back, overlap, cancel, collect late results and reach busy sites") {
  Federation federation({.sites = 2});
  const auto play = [&](const std::string& scene) {
    return federation.run_job(simple_job("type: probe.counter", 2),
                              {"server.controllers.0={type: verbs.scene, scene: " + scene + "}",
                               "site.executors.1={tasks: slow, type: shift, delay: 1h}",
                               "site.executors.2={tasks: brief, type: shift, add: 7, delay: 500ms}"});
  };
  const auto notes = [&](const std::string& scene) {
    const Results results = play(scene);
    REQUIRE_MESSAGE(results.summary["rounds"] == 1, results.summary.dump());
    return read_text(results.folder / "notes.txt");
  };
  CHECK(notes("callbacks") == "before site-2\nsite-2=1 A7\nbefore site-1\nsite-1=11 A7\ncompleted\n");
  CHECK(notes("together") ==
        "site-2=1\nslow is open\ncancelled\nany gave 1\nsite-1, site-2 did not answer task \"slow\" in round 1 in "
        "time\nthen 2\n");
  CHECK(notes("late") == "late brief site-1=7\nsite-1=1\n");
  CHECK(notes("ask") == "ping from site-1\nping from site-2\nunknown topic: 0\nbusy\n");
  CHECK_HAS(play("fatal").summary["reason"], "the moon is wrong");
}

TEST_CASE("the examples that need no data run as `job new` copies them") {
  const TemporaryFolder folder;
  const auto model_of = [&](const std::string& example) {
    run_ok({.command = {program(), "job", "new", example, "--from", example}, .folder = folder.path()});
    run_ok({.command = {program(), "simulate", example, "--sites", "3", "--out", example + ".out"},
            .folder = folder.path()});
    return values_of(Results(folder.path() / (example + ".out")).model().at("t0"));
  };
  CHECK(model_of("hello") == Numbers(10'000, 3));
  CHECK(model_of("custom-filter") == Numbers(4, 1));
  const Numbers line = model_of("custom-executor");
  CHECK(line.at(0) == doctest::Approx(3).epsilon(0.01));
  CHECK(line.at(1) == doctest::Approx(2).epsilon(0.01));
  CHECK_HAS(muster({"job", "new", folder.path() / "x", "--from", "helo"}).err, "did you mean \"hello\"?");
}

}  // namespace muster::test
