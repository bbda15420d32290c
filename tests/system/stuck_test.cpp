// Ways in which a job could wait for ever, or hold up others.

#include <future>

#include "store/sql.hpp"
#include "support/check.hpp"
#include "support/federation.hpp"
#include "wire/messages.pb.h"
#include "wire/routes.hpp"

namespace muster::test {

TEST_CASE("an edge that cannot send a mean sends its results one by one") {
  std::map<std::string, std::string> via{{"edge-1", ""}};
  for (int site = 1; site <= 5; ++site) via[fmt::format("site-{}", site)] = "edge-1";
  Federation federation({.sites = 5, .via = via});
  // Together, the five results have more metadata than one message can hold.
  const Results results = federation.run_job(simple_job("type: probe.faulty, fault: chatty", 5));
  CHECK(values_of(results.model().at("t0")) == Numbers(4, 1));
}

TEST_CASE("a site whose worker is killed three times before it is ready says so, and leaves the job") {
  Federation federation({.sites = 1});
  const Json status = federation.await_end(
      federation.submit(federation.job(simple_job("type: probe.faulty, fault: killed_at_start", 1))));
  CHECK_HAS(status["reason"].get<std::string>(),
            "3 times in a row while it was starting; it may have run out of memory");
}

TEST_CASE("a controller that never returns is named in the status, and does not keep the server from stopping") {
  Federation federation({.sites = 1});
  const std::string id = federation.submit(federation.job(simple_job("type: shift", 1)),
                                           {"server.controllers.0={type: verbs.scene, scene: hang}"});
  federation.await_log("server", "taking part");
  wait_until("the first checkpoint is there", [&] {
    return federation.admin({"job", "download", id, "--round", "0", "--out", federation.folder() / "first"}).code == 0;
  });
  CHECK_HAS(federation.admin({"job", "abort", id}).out, "has not returned since the job was stopped");
  CHECK(federation.stop("server").signal == 0);
  CHECK_HAS(federation.log("server"), "job " + id + " to return");
  federation.start("server");
  CHECK(federation.status(id)["state"] == "aborted");
  CHECK(federation.status(id)["warnings"].empty());
}

TEST_CASE("a callback that throws ends its task, and a controller that catches it can go on") {
  Federation federation({.sites = 2});
  const Results results =
      federation.run_job(simple_job("type: shift", 2), {"server.controllers.0={type: verbs.scene, scene: throw}"});
  CHECK(read_text(results.folder / "notes.txt") == "not for site-2\ncancelled\n");
}

TEST_CASE("sites are answered while an admin's command waits for the database") {
  Federation federation({.sites = 1});
  const std::string running = federation.submit(federation.job(simple_job("type: shift, delay: 1h", 1)));
  federation.await_running(running, 1);
  const std::string queued = federation.submit(federation.job(simple_job("type: shift", 2)));
  const auto database = connect_sqlite(federation.kit("server") / "workspace" / "muster.db");
  database->script("BEGIN IMMEDIATE");
  auto pausing = std::async(std::launch::async, [&] { return federation.admin({"job", "pause", queued}); });

  // The pause is under way once the list of jobs, which shows its outcome, has to wait for it.
  wait_until("the pause waits for the database", [&] {
    try {
      return Client(Kit::load(federation.kit("admin")), Duration(300)).call(route::jobs, {}).empty();
    } catch (const NetworkError&) {
      return true;
    }
  });
  proto::Fetch fetch;
  fetch.set_job(running);
  Client(Kit::load(federation.kit("site-1"))).call(route::fetch, {fetch.SerializeAsString()});
  // Had the fetch waited too, the pause would have given up on the database by now.
  database->script("ROLLBACK");
  CHECK_HAS(pausing.get().out, "paused");
}

}  // namespace muster::test
