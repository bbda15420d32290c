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

TEST_CASE("a personal model that a controller erases is gone from the checkpoint") {
  Federation federation({.sites = 1});
  const Results results =
      federation.run_job(simple_job("type: shift", 1), {"server.controllers.0={type: verbs.forgetful}"});
  CHECK(std::filesystem::exists(results.folder / "personal" / "kept.safetensors"));
  CHECK_FALSE(std::filesystem::exists(results.folder / "personal" / "erased.safetensors"));
}

}  // namespace muster::test
