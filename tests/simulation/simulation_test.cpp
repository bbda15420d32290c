// MUSTER_SEEDS picks the worlds: one seed, as in 1234, or a range, as in 0-199999.

#include <cstdlib>

#include <fmt/format.h>

#include "simulation/world.hpp"
#include "support/check.hpp"

namespace muster::test {

TEST_CASE(
    "whatever crashes, nothing acknowledged is lost, nothing counts twice, no release is forgotten, and the model is "
    "the same") {
  const char* chosen = secure_getenv("MUSTER_SEEDS");
  const std::string seeds = chosen != nullptr ? chosen : "0-1999";
  const std::uint64_t last = std::stoull(seeds.substr(seeds.find('-') + 1));
  Story all;
  for (std::uint64_t seed = std::stoull(seeds); seed <= last; ++seed) {
    const Story story = run_world(seed);
    REQUIRE_MESSAGE(story.broken.empty(), story.broken, "; replay it with MUSTER_SEEDS=", seed);
    all.server_deaths += story.server_deaths;
    all.site_deaths += story.site_deaths;
    all.failed_attempts += story.failed_attempts;
    all.refused_results += story.refused_results;
  }
  fmt::print("seeds {}: {} deaths of the server and {} of sites, {} failed attempts, {} stale or repeated results\n",
             seeds, all.server_deaths, all.site_deaths, all.failed_attempts, all.refused_results);
  // Worlds in which nothing goes wrong would prove nothing.
  if (chosen == nullptr)
    CHECK(std::min({all.server_deaths, all.site_deaths, all.failed_attempts, all.refused_results}) > 1000);
}

TEST_CASE("a seed replays its world, and another seed makes another") {
  for (std::uint64_t seed = 0; seed < 50; ++seed) {
    CHECK(run_world(seed).trace == run_world(seed).trace);
    CHECK(run_world(seed).trace != run_world(seed + 1).trace);
  }
}

}  // namespace muster::test
