#include "core/base/digest.hpp"
#include "core/tensor/payload_codec.hpp"
#include "support/check.hpp"
#include "support/federation.hpp"

namespace muster::test {

TEST_CASE("a site's policy refuses a job with its reason, even when it shares no errors") {
  Federation federation({.sites = 1});
  const auto under = [&](const std::string& policy, const std::string& executor) {
    federation.configure("site-1",
                         "datasets: {d: {format: libsvm, train: d}}\npolicy: {share_errors: none, " + policy + "}");
    const Json summary =
        federation.run_job(simple_job(executor, 1), {"site.executors.1={tasks: 'e*', type: shift}"}).summary;
    return summary["state"] == "completed" ? "completed" : summary["reason"].get<std::string>();
  };
  CHECK(under("submitters: [admin], orgs: [north], components: [shift, zeros], tasks: [train]", "type: shift") ==
        "completed");
  CHECK(under("submitters: [lead]", "type: shift") ==
        "site-1 refused the job: its submitter \"admin\" is not in policy.submitters of site.yml");
  CHECK_HAS(under("orgs: []", "type: shift"), "\"north\" is not in policy.orgs");
  CHECK_HAS(under("components: [zeros, shift]", "type: probe.counter"),
            "\"probe.counter\" is not in policy.components");
  CHECK_HAS(under("tasks: [evaluate]", "type: shift"), "\"train\" is not in policy.tasks");
  CHECK_HAS(under("datasets: [e]", "type: probe.scores, losses: 1, dataset: d"), "\"d\" is not in policy.datasets");

  federation.stop("site-1");
  std::filesystem::remove(federation.kit("site-1") / "site.yml");
  federation.start("site-1");
  federation.await_sites(1);
  CHECK_HAS(under("orgs: []", "type: shift"), "is not in policy.orgs");

  // Only the server knows which tasks a pattern will be given.
  federation.configure("site-1", "policy: {share_errors: none, tasks: [evaluate]}");
  CHECK_HAS(federation.run_job(simple_job("type: shift", 1), {"site.executors.0.tasks='*'"}).summary["reason"],
            "\"train\" is not in policy.tasks");
}

TEST_CASE("a site decides how much of a failure and of its log the server gets") {
  Federation federation({.sites = 1});
  write_file(federation.kit("site-1") / "ward7", std::string("1 0:Smith\n"));
  const auto all_of = [&](const std::string& policy, const std::string& executor) {
    federation.configure("site-1", "datasets: {d: {format: libsvm, train: ward7}}\npolicy: {" + policy + "}");
    const Results results = federation.run_job(simple_job(executor, 1), {"server.controllers.0.max_failed_rounds=1"});
    return read_text(results.folder / "summary.json") + read_text(results.folder / "rounds.jsonl") +
           read_text(results.folder / "logs/server.log");
  };
  CHECK_HAS(all_of("", "type: probe.faulty, fault: throw"), "the disk is on fire");
  for (const char* fault : {"throw", "fatal"}) {
    const std::string told = all_of("share_errors: none", std::string("type: probe.faulty, fault: ") + fault);
    CHECK_HAS(told, "policy.share_errors");
    CHECK((told.find("fire") == std::string::npos && told.find("licence") == std::string::npos));
  }
  federation.await_log("site-1", "the disk is on fire");
  CHECK(all_of("", "type: probe.reader, source: d").find("Smith") == std::string::npos);
  CHECK_HAS(all_of("share_errors: full", "type: probe.reader, source: d"), "Smith");

  const auto log_under = [&](const std::string& policy, const std::string& last) {
    federation.configure("site-1", "policy: {" + policy + "}");
    const std::string id = federation.submit(federation.job(simple_job("type: probe.counter", 1)));
    const auto file = federation.kit("server") / "workspace/jobs" / id / "logs/sites/site-1.log";
    wait_until("it arrives",
               [&] { return std::filesystem::exists(file) && read_text(file).find(last) != std::string::npos; });
    return read_text(file);
  };
  CHECK(log_under("", "count = 1") == "round 1, step 7: count = 1\n");
  CHECK(log_under("share_logs: true, share_points: false", "counting") == "counting \\x1b[31m\n");
}

TEST_CASE("a site's audit log lists who sent each job, and each result with its size and digest") {
  Federation federation({.sites = 1});
  const std::string id = federation.run_job(simple_job("type: shift", 1, 2)).summary["id"];
  const std::vector<Json> entries = federation.audit("site-1");
  REQUIRE(entries.size() == 3);
  CHECK((entries[0]["who"] == "admin" && entries[0]["job"] == id));
  for (const int round : {1, 2}) {
    const Blob sent = encode_tensors({tensor_of("t0", DType::f32, Numbers(4, round))});
    CHECK(entries[round]["round"] == round);
    CHECK(entries[round]["bytes"] == sent.size());
    CHECK(entries[round]["sha256"] == sha256(sent));
  }
}

TEST_CASE("a site's officer reads a refused job's code, and approves its digest") {
  Federation federation({.sites = 1});
  const std::filesystem::path job = federation.job(simple_job("type: shift", 1));
  write_file(job / "scripts/train.py", std::string("print(1)\n"));
  const std::string digest = Json::parse(muster({"job", "check", job, "--json"}).out)["code"]["digest"];
  const std::string id = federation.submit(job, {"seed=3"});
  CHECK_HAS(federation.await_end(id)["reason"], digest);

  const Ran inspected =
      muster({"site", "inspect", id, "--kit", federation.kit("site-1"), "--out", federation.folder() / "read"});
  for (const std::string& part : Names{digest, "admin (project_admin of north)", "seed=3", "refuses it"})
    CHECK_HAS(inspected.out, part);
  CHECK(read_text(federation.folder() / "read/scripts/train.py") == "print(1)\n");
  federation.configure("site-1", "policy: {job_code: [" + digest + "]}");
  CHECK(federation.await_end(federation.submit(job))["state"] == "completed");
}

TEST_CASE("inspection holds a budget against the dataset of any task") {
  Federation federation({.sites = 1,
                         .site_yaml = "datasets: {rows: {format: files, all: .}}\n"
                                      "policy: {privacy_budget: {rows: {epsilon: 1, delta: 1e-5}}}"});
  const std::string id = federation.submit(
      federation.job(simple_job("type: shift", 1)),
      {"server.controllers.1={type: cross_site_eval}",
       "site.executors.1={tasks: [evaluate, submit_model], type: probe.scores, losses: [1], dataset: rows}"});
  CHECK_HAS(
      muster({"site", "inspect", id, "--kit", federation.kit("site-1"), "--out", federation.folder() / "read"}).out,
      "has a privacy budget, which cannot cover cross_site_eval");
}

}  // namespace muster::test
