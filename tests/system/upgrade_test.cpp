// What an upgrade may do to a running federation. tests/upgrade goes through one with the real release 1.

#include "support/check.hpp"
#include "support/federation.hpp"
#include "wire/routes.hpp"

namespace muster::test {

TEST_CASE("a job waits for a site whose installed plugin has yet to be built again, and names it") {
  Federation federation({.sites = 1, .site_yaml = "fetch_interval: 100ms\nplugins: [acme.so]", .start = false});
  const std::filesystem::path plugin = federation.kit("site-1") / "acme.so";
  save_file(plugin, file_bytes(test_plugin("other_version")));
  for (const char* name : {"server", "site-1"}) federation.start(name);
  const std::string id = federation.submit(federation.job(simple_job("type: probe.counter", 1)));
  federation.await(id, "the site is named", [](const Json& job) {
    return job["reason"].get<std::string>().find("site-1 needs an upgrade") != std::string::npos;
  });
  CHECK_HAS(federation.log("site-1"), "acme.so: it was built for plugin API version 99");
  save_file(plugin, file_bytes(test_plugin("probe")));
  CHECK(federation.await_end(id)["state"] == "completed");
}

TEST_CASE("a stored job that no longer passes its check is paused with the reason, and goes on once that is mended") {
  Federation federation({.sites = 1});
  const std::string id =
      federation.submit(federation.job(simple_job("type: shift, delay: 20ms", 1, 1'000'000)),
                        {"server.task_result_filters=[{type: probe.digit, digit: 0, sites: nobody-*}]"});
  federation.await(id, "a round commits", [](const Json& job) { return job["round"] >= 1; });
  const auto restart_with = [&](const std::string& yaml) {
    federation.stop("server");
    federation.configure("server", yaml);
    federation.start("server");
  };
  restart_with("plugins: []");
  const Json paused =
      federation.await(id, "it stops running", [](const Json& job) { return job["state"] != "running"; });
  CHECK(paused["state"] == "paused");
  CHECK_HAS(paused["reason"].get<std::string>(), "unknown filter \"probe.digit\"");
  CHECK(federation.download(id).summary["rounds"] == paused["round"]);
  restart_with("");
  CHECK(federation.admin({"job", "resume", id}).code == 0);
  federation.await(id, "it goes on", [&](const Json& job) { return job["round"] > paused["round"]; });
}

TEST_CASE("a site below an edge that is refused for its version is named at the server") {
  Federation federation({.sites = 1, .start = false, .via = {{"edge-1", ""}, {"site-1", "edge-1"}}});
  for (const char* name : {"server", "edge-1"}) federation.start(name);
  federation.await_log("edge-1", "serving");
  const std::string id = federation.submit(federation.job(simple_job("type: shift", 1)));
  Client(Kit::load(federation.kit("site-1"))).call(route::other_protocol, {"1"});
  federation.await(id, "the site is named", [](const Json& job) {
    return job["reason"].get<std::string>().ends_with("site-1 needs an upgrade");
  });
  CHECK_HAS(federation.admin({"site", "list"}).out, "needs an upgrade");
  federation.start("site-1");
  CHECK(federation.await_end(id)["state"] == "completed");
  CHECK(federation.admin({"site", "list"}).out.find("upgrade") == std::string::npos);
}

TEST_CASE("a clone's replacement must be of a file that the job has, and a plugin for this version") {
  Federation federation({.sites = 0});
  const std::filesystem::path job = federation.job(simple_job("type: shift", 1));
  const std::string id = federation.submit(job);
  const auto clone = [&](const std::string& pair) { return federation.admin({"job", "clone", id, "--replace", pair}); };
  CHECK_HAS(clone("job.yml").err, "expected PATH=FILE");
  CHECK_HAS(clone("job.yaml=" + (job / "job.yml").string()).err,
            "the job has no file \"job.yaml\"; did you mean \"job.yml\"?");
  CHECK_HAS(clone("plugins/a.so=" + test_plugin("other_version").string()).err, "build it again");
  const Ran ran = clone("./job.yml=" + (federation.job(simple_job("type: shift", 1, 7)) / "job.yml").string());
  CHECK(federation.status(ran.out.substr(0, id.size()))["rounds"] == 7);
}

}  // namespace muster::test
