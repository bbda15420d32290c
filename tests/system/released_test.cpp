// tests/released/1 holds what a user stored with the first release, less its keys and certificates. It never changes.

#include <regex>

#include <muster/safetensors.hpp>

#include "support/check.hpp"
#include "support/federation.hpp"

namespace muster::test {
namespace {

namespace fs = std::filesystem;

std::string with_plugin() { return fmt::format("plugins: [{:?}]", test_plugin("frozen").string()); }

struct Released : Federation {
  Released()
      : Federation({.sites = 1,
                    .site_yaml = with_plugin() +
                                 "\ndatasets: {rows: {format: files, all: .}}\npolicy: {privacy_budget: "
                                 "{rows: {epsilon: 1e15, delta: 1e-5}}}",
                    .server_yaml = with_plugin(),
                    .start = false}) {
    copy_files(stored / "kits", folder() / "kits");
    for (const char* name : {"server", "site-1", "admin"})
      write_file(kit(name) / "kit.yml",
                 std::regex_replace(read_text(kit(name) / "kit.yml"), std::regex("8443"), std::to_string(port())));
    start("server");
    start("site-1");
  }

  const fs::path stored = fs::path(MUSTER_RELEASED) / "1";
};

}  // namespace

TEST_CASE_FIXTURE(Released, "the kits, workspaces, ledger, job, result and plugin of the first release still work") {
  const Results then(stored / "result");
  const std::string id = then.summary["id"];
  const Results now = download(id);
  CHECK(now.model_bytes() == then.model_bytes());
  CHECK(Json::diff(then.summary, now.summary).dump().find("\"re") == std::string::npos);  // no "replace" or "remove"
  CHECK(Json::diff(then.rounds, now.rounds).dump().find("\"op\":\"re") == std::string::npos);
  CHECK_HAS(admin({"site", "list"}).out, "disabled");

  // From 10, the stored rounds added 1 and 2. The next adds 3 only if the site's state is read.
  const Ran clone =
      admin({"job", "clone", id, "--from-round", "last", "--set", "server.controllers.0.rounds=3", "--wait"});
  REQUIRE_MESSAGE(clone.code == 0, clone.err);
  const Results later = download(clone.out.substr(0, id.size()));
  CHECK(values_of(later.model().at("w")).at(0) == doctest::Approx(16).epsilon(1e-3));
  const auto spent = [](const Results& results) {
    return Json::parse(read_text(results.folder / "privacy.json"))["sites"]["site-1"]["datasets"]["rows"]["epsilon"]
        .get<double>();
  };
  CHECK(spent(later) > spent(then));
  await_log("site-1", "hello from frozen");

  CHECK(await_end(submit(stored / "job"))["state"] == "completed");
  CHECK(muster({"provision", stored / "project.yml", "--out", folder() / "again"}).code == 0);
}

}  // namespace muster::test
