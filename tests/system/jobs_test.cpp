// A job's life, as an admin sees it.

#include "support/check.hpp"
#include "support/federation.hpp"

namespace muster::test {
namespace {

std::string notebook(const Federation& federation) {
  return fmt::format("{{notes: {{type: probe.notebook, folder: {:?}}}}}", federation.folder().string());
}

/// Makes both sides write their events to a file for each participant.
Names noting_events(const Federation& federation) {
  return {"server.components=" + notebook(federation), "site.components=" + notebook(federation),
          "server.handlers=[{type: probe.events}]", "site.handlers=[{type: probe.events}]"};
}

std::string events_of(const Federation& federation, const std::string& who) {
  const std::filesystem::path file = federation.folder() / who;
  wait_until(who + " ends its run", [&] { return exists(file) && read_text(file).ends_with("\nend_run\n"); });
  return read_text(file);
}

}  // namespace

TEST_CASE("a job runs over TLS, and its result folder holds the weighted average and the record of each round") {
  Federation federation({.sites = 2});
  const Ran ran = federation.admin(
      {"job", "submit", federation.job(simple_job("type: shift, add: 4, samples: 3, sites: [site-2]", 2, 3)), "--wait",
       "--set", "site.executors.1={tasks: train, type: shift, add: 0, send: diff}"});
  CHECK(ran.code == 0);
  CHECK_HAS(ran.err, "round 3/3  2 sites");
  REQUIRE(ran.out.size() == 13);
  const std::string id = ran.out.substr(0, 12);

  const Results results = federation.download(id);
  CHECK(values_of(results.model().at("t0")) == Numbers(4, 9));
  CHECK(results.summary["state"] == "completed");
  CHECK(results.summary["rounds"] == 3);
  const Json& last = results.rounds.at(2);
  CHECK(last["round"] == 3);
  CHECK(last["result"] == "ok");
  Json site = last["sites"]["site-2"];
  CHECK(site["spans"].at(0).at(0) == "train");
  CHECK(site["spans"].at(0).at(2) <= last["duration_ms"]);
  site.erase("spans");
  CHECK(site == Json{{"status", "ok"}, {"samples", 3}, {"norm", 8}});
  // One site changes nothing, and so sends no tensor.
  CHECK(last["bytes"] == Json{{"down", 2 * results.model_bytes().size()},
                              {"up", results.model_bytes().size()},
                              {"saved", {{"down", 0}, {"up", results.model_bytes().size()}}}});
  CHECK(results.rounds.at(0)["requests"]["join"]["accepted"] == 2);
  CHECK_HAS(read_text(results.folder / "job.yml"), "type: average");
  CHECK_HAS(read_text(results.folder / "logs" / "server.log"), "round 3 of 3 is committed");

  CHECK_HAS(federation.admin({"job", "list"}).out, id + "  simple  completed  3/3");
  CHECK_HAS(federation.admin({"job", "watch", id}).out, "round 1/3");
  CHECK(Json::parse(federation.admin({"job", "wait", id, "--json"}).out)["round"] == 3);
  CHECK(federation.admin({"job", "download", id, "--out", results.folder}).code == 0);
  CHECK_HAS(federation.admin({"job", "download", id, "--out", federation.folder()}).err, "is not an empty folder");
  CHECK_HAS(federation.admin({"job", "abort", id}).err, "has already completed");
  CHECK_HAS(federation.admin({"job", "status", "000000000000"}).err, "there is no job");
}

TEST_CASE("filters run at all four points, with a site's own nearest the wire") {
  Federation federation({.sites = 1,
                         .site_yaml = "policy: {task_data_filters: [{type: probe.digit, digit: 2}], "
                                      "task_result_filters: [{type: probe.digit, digit: 5}]}"});
  const Results results = federation.run_job(
      simple_job("type: shift, add: 0", 1),
      {"server.task_data_filters=[{type: probe.digit, digit: 1}, {type: probe.digit, digit: 9, sites: [other-*]}]",
       "site.task_data_filters=[{type: probe.digit, digit: 3}, {type: probe.digit, digit: 9, tasks: [evaluate]}]",
       "server.controllers.0.evaluate={test: {}}", "site.executors.1={tasks: evaluate, type: probe.scores, losses: 1}",
       "site.task_result_filters=[{type: probe.digit, digit: 4}]",
       "server.task_result_filters=[{type: probe.digit, digit: 6}]"});
  CHECK(values_of(results.model().at("t0")) == Numbers(4, 123456));
}

TEST_CASE("handlers on both sides see every event in order, reach shared components, and get public properties alone") {
  Federation federation({.sites = 1});
  federation.run_job(simple_job("type: shift", 1), noting_events(federation));
  CHECK(events_of(federation, "server") ==
        "about_to_start_run\nstart_run\nsite_joined "
        "site-1\nround_start\nbefore_task_data_filter\nafter_task_data_filter\n"
        "before_task_result_filter site-1\nafter_task_result_filter site-1 greeting=hello from site-1\n"
        "before_aggregation\nafter_aggregation\nround_end\nabout_to_end_run\nend_run\n");
  CHECK(events_of(federation, "site-1") ==
        "about_to_start_run\nstart_run\nbefore_task_data_filter\nafter_task_data_filter\nbefore_task_execution "
        "greeting=hello from server\n"
        "after_task_execution\nbefore_task_result_filter\nafter_task_result_filter\nbefore_send_task_result\nafter_"
        "send_task_result\n"
        "about_to_end_run\nend_run\n");
}

TEST_CASE("a misspelt key or type fails at check and at submit, with file, line and a suggestion") {
  Federation federation({.sites = 0});
  const std::map<std::string, std::string> faults{
      {"type: shift, ad: 1", "job.yml:9: unknown option \"ad\" for shift; did you mean \"add\"?"},
      {"type: shfit", "job.yml:9: unknown executor \"shfit\"; did you mean \"shift\"?"},
  };
  for (const auto& [executor, message] : faults) {
    for (const char* command : {"check", "submit"}) {
      const Ran ran = federation.admin({"job", command, federation.job(simple_job(executor, 1))});
      CHECK(ran.code == 2);
      CHECK_HAS(ran.err, message);
    }
  }
  const Ran unknown = federation.admin({"job", "submit", federation.job(simple_job("type: shift", 1)), "--set",
                                        "server.controllers.0.type=acme.rounds"});
  CHECK(unknown.code == 2);
  CHECK_HAS(unknown.err, "unknown controller \"acme.rounds\"");
  CHECK(federation.admin({"job", "list", "--json"}).out == "[]\n");
}

TEST_CASE("when an executor throws, the status gives site, task, round and cause, and --wait exits 1") {
  Federation federation({.sites = 1});
  const Ran ran = federation.admin(
      {"job", "submit", federation.job(simple_job("type: probe.faulty, fault: throw, from: 2", 1, 3)), "--wait"});
  CHECK(ran.code == 1);
  const std::string status = federation.admin({"job", "status", ran.out.substr(0, 12)}).out;
  CHECK_HAS(status, "site-1 failed task \"train\" in round 2 (execution_exception): the disk is on fire \\x1b[31m");
  CHECK((status + ran.err + federation.log("server")).find('\033') == std::string::npos);
}

TEST_CASE("a site that leaves with a fatal error fails a job that needs it, and not one that does not") {
  Federation federation({.sites = 2});
  const std::string job = simple_job("type: probe.faulty, fault: fatal, from: 2, sites: [site-2]", 2, 3);
  const std::string others = "site.executors.1={tasks: train, type: shift}";
  CHECK_HAS(federation.run_job(job, {others}).summary["reason"], "site-2 left the job: the licence has lapsed");
  const Results results = federation.run_job(job, {others, "sites.min=1"});
  CHECK(values_of(results.model().at("t0")) == Numbers(4, 3));
  CHECK(results.rounds.back()["sites"].size() == 1);
  CHECK(results.summary["warnings"] == Json::array({"site-2 left the job: the licence has lapsed"}));
  CHECK_HAS(federation.admin({"job", "wait", results.summary["id"]}).err, "warning: site-2 left the job");
}

TEST_CASE("a site that joins late and fails is left out, also after a restart, and the job goes on") {
  Federation federation({.sites = 2});
  federation.stop("site-2");
  const std::string id =
      federation.submit(federation.job(simple_job("type: shift, delay: 20ms, sites: site-1", 1, 100'000)),
                        {"server.controllers.0.max_failed_rounds=1"});
  federation.await_running(id, 1);
  federation.start("site-2");
  const Json warned = federation.await(id, "it is left out", [](const Json& job) { return !job["warnings"].empty(); });
  CHECK_HAS(warned["warnings"][0], "site-2 joined late and failed in its first round");
  federation.kill("server");
  federation.start("server");
  federation.await_sites(2);
  const int round = federation.status(id)["round"];
  CHECK(federation.await(id, "it goes on", [&](const Json& job) { return job["round"] > round + 10; })["warnings"] ==
        warned["warnings"]);
  CHECK(std::ranges::count_if(federation.download(id).rounds,
                              [](const Json& attempt) { return attempt["result"] == "failed"; }) == 1);
}

TEST_CASE("a job that waits for sites says which, and starts when they come") {
  Federation federation({.sites = 2, .start = false});
  federation.start("server");
  federation.start("site-1");
  federation.await_sites(1);
  const std::string named =
      federation.submit(federation.job(simple_job("type: shift", 1)), {"sites.required=[site-2]"});
  const std::string counted = federation.submit(federation.job(simple_job("type: shift", 2)));
  CHECK(federation.status(named)["state"] == "queued");
  CHECK_HAS(federation.status(named)["reason"], "waiting for site-2; \"site-2\" has never been seen");
  CHECK(federation.status(counted)["reason"] == "waiting for 1 more site (needs 2, has site-1)");
  CHECK_FALSE(exists(federation.download(named).folder / "model.safetensors"));
  federation.start("site-2");
  CHECK(federation.await_end(named)["state"] == "completed");
  CHECK(federation.await_end(counted)["state"] == "completed");
}

TEST_CASE("abort-task fails one attempt, stats reach a busy site, and abort ends the job with its model") {
  Federation federation({.sites = 1});
  const std::string id =
      federation.submit(federation.job(simple_job("type: probe.counter, delay: 1h", 1)), noting_events(federation));
  federation.await(id, "progress arrives", [](const Json& job) {
    return job["tasks"].contains("site-1") && job["tasks"]["site-1"]["progress"] == 0.5;
  });
  CHECK(federation.status(id)["reason"] == "waiting for site-1 to finish task \"train\" in round 1");
  const Json stats = Json::parse(federation.admin({"job", "stats", id, "--json"}).out)["site-1"];
  CHECK(stats == Json{{"job", id},
                      {"status", "running"},
                      {"task", "train"},
                      {"round", 1},
                      {"progress", 0.5},
                      {"tasks_done", 0},
                      {"flavour", "plain"}});

  CHECK_HAS(federation.admin({"job", "abort-task", id, "evaluate"}).out, "no site");
  CHECK_HAS(federation.admin({"job", "abort-task", id, "train"}).out, "at site-1");
  federation.await_log("server", "attempt 1 at round 1 failed: site-1 failed task \"train\" in round 1 (task_aborted)");
  federation.await_running(id, 1);

  for (int turn = 0; turn < 2; ++turn) CHECK(federation.admin({"job", "abort", id}).code == 0);
  CHECK(federation.admin({"job", "wait", id}).code == 1);
  CHECK_HAS(events_of(federation, "site-1"), "abort_task\nbefore_send_task_result\n");
  const Results results = federation.download(id);
  CHECK(results.summary["state"] == "aborted");
  CHECK(values_of(results.model().at("t0")) == Numbers(4, 0));
  CHECK_HAS(read_text(results.folder / "logs" / "sites" / "site-1.log"), "round 1, step 7: count = 1");
  CHECK(read_text(federation.kit("server") / "workspace" / "server.log").find("cannot record") == std::string::npos);
}

TEST_CASE("jobs run at once up to the limits of the server and the sites, and the rest say why they wait") {
  Federation federation({.sites = 2, .site_yaml = "max_jobs: 2", .server_yaml = "max_jobs: 3"});
  const std::filesystem::path slow = federation.job(simple_job("type: shift, delay: 1h", 1));
  const Names running{federation.submit(slow, {"sites.only=[site-1]"}),
                      federation.submit(slow, {"sites.only=[site-1]"})};
  for (const std::string& id : running) federation.await_running(id, 1);
  const std::string for_site = federation.submit(federation.job(simple_job("type: shift", 2)));
  CHECK_HAS(federation.status(for_site)["reason"], "busy with other jobs (max_jobs): site-1");
  federation.await_running(federation.submit(slow, {"sites.only=[site-2]"}), 1);
  const std::string for_server = federation.submit(federation.job(simple_job("type: shift", 1)));
  CHECK_HAS(federation.status(for_server)["reason"], "the server runs 3 at once");
  federation.admin({"job", "abort", running[0]});
  CHECK(federation.await_end(for_site)["state"] == "completed");
  CHECK(federation.await_end(for_server)["state"] == "completed");
}

TEST_CASE("a clone is a new job from the same files, and delete removes only a job that has ended") {
  Federation federation({.sites = 1});
  const std::string id =
      federation.submit(federation.job(simple_job("type: shift, delay: 1h", 1, 2)), {"site.executors.0.add=5"});
  CHECK_HAS(federation.admin({"job", "delete", id}).err, "abort it first");
  federation.admin({"job", "abort", id});
  const std::string clone =
      federation.admin({"job", "clone", id, "--wait", "--set", "site.executors.0.delay=0s"}).out.substr(0, 12);
  CHECK(federation.admin({"job", "delete", id}).code == 0);
  CHECK_FALSE(exists(federation.kit("server") / "workspace" / "jobs" / id));
  CHECK(federation.stop("server").ok());
  federation.start("server");
  CHECK_HAS(federation.admin({"job", "status", id}).err, "there is no job");
  CHECK(values_of(federation.download(clone).model().at("t0")) == Numbers(4, 10));
}

TEST_CASE("a job goes on from its last round after the server or a site is killed, with the sites' state") {
  Federation federation({.sites = 2, .server_yaml = "site_timeout: 1s"});
  const std::string id = federation.submit(federation.job(simple_job("type: probe.counter, delay: 100ms", 2, 10)));
  federation.await(id, "two rounds are done", [](const Json& job) { return job["round"] >= 2; });
  federation.kill("server");
  federation.start("server");
  federation.await(id, "four rounds are done", [](const Json& job) { return job["round"] >= 4; });
  federation.kill("site-2");
  federation.await(id, "it is lost", [](const Json& job) {
    return job["reason"].get<std::string>().starts_with("waiting for site-2 (lost)");
  });
  federation.start("site-2");
  federation.await_end(id);
  const Results results = federation.download(id);
  CHECK(values_of(results.model().at("t0")) == Numbers(4, 55));
  CHECK(results.rounds.size() == 10);
}

}  // namespace muster::test
