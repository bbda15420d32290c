// What a round commits beside the model: the sites' state, their spending, and personal models.

#include "support/check.hpp"
#include "support/federation.hpp"

namespace muster::test {

TEST_CASE("a late result's saved state and privacy spending count as those of any result") {
  Federation federation({.sites = 1});
  for (const std::string overlap : {"false", "true"}) {
    INFO("the next task is handed out before the late result arrives: ", overlap);
    const Results results =
        federation.run_job(simple_job("type: probe.counter", 1),
                           {"server.controllers.0={type: verbs.late, overlap: " + overlap + "}",
                            "site.executors.1={tasks: brief, type: probe.counter, delay: 500ms}",
                            "site.executors.2={tasks: other, type: shift}",
                            "site.task_result_filters=[{tasks: brief, type: gaussian_dp, clip: 1, epsilon: 1}]"});
    REQUIRE_MESSAGE(results.summary["state"] == "completed", results.summary.dump());
    CHECK(values_of(results.model().at("t0")) == Numbers(4, 2));
    CHECK(Json::parse(read_text(results.folder / "privacy.json"))["sites"]["site-1"]["epsilon"].get<double>() ==
          doctest::Approx(1));
  }
}

TEST_CASE("two open tasks at one site both keep their state, or below an edge the second one fails") {
  const auto notes = [](Federation::Setup setup) {
    Federation federation(std::move(setup));
    return read_text(federation
                         .run_job(simple_job("type: probe.counter, delay: 300ms", 1),
                                  {"server.controllers.0={type: verbs.scene, scene: twice}"})
                         .folder /
                     "notes.txt");
  };
  CHECK(notes({.sites = 1}) == "site-1=1\n\nsite-1=3\n");
  const std::string below_edge = notes({.sites = 1, .via = {{"edge-1", ""}, {"site-1", "edge-1"}}});
  CHECK_HAS(below_edge, "so has another task that was open at the site");
  CHECK(below_edge.ends_with("site-1=2\n"));
}

TEST_CASE("a personal model that a controller erases is gone from the checkpoint") {
  Federation federation({.sites = 1});
  const Results results =
      federation.run_job(simple_job("type: shift", 1), {"server.controllers.0={type: verbs.forgetful}"});
  CHECK(std::filesystem::exists(results.folder / "personal" / "kept.safetensors"));
  CHECK_FALSE(std::filesystem::exists(results.folder / "personal" / "erased.safetensors"));
}

}  // namespace muster::test
