// MUSTER_STUDIES picks the studies: one seed, as in 1234, or a range, as in 0-19999.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <muster/safetensors.hpp>
#include <muster/text.hpp>

#include "core/base/file.hpp"
#include "leaks/leak_finder.hpp"
#include "provisioning/provision.hpp"
#include "support/check.hpp"

namespace muster::test {
namespace {

/// What all studies share: the tables, the job's files and the sites' kits.
struct Ground {
  Ground() {
    write_marked_tables(folder.path());
    save_safetensors(folder.path() / "job/zeros.safetensors",
                     {Tensor::zeros("0.weight", DType::f32, {1, 2}), Tensor::zeros("0.bias", DType::f32, {1})});
    Project project{.name = "leaks", .servers = {{"server", {"localhost"}, 1}}};
    for (const char* site : site_names) project.clients.push_back({site, "north"});
    provision(project, folder.path() / "kits");
    for (const char* site : site_names) kits.emplace(site, Kit::load(folder.path() / "kits" / site));
  }

  /// Returns the first leak, with the study that has it.
  std::string run_study(std::uint64_t seed) {
    Chance chance(seed);
    const DrawnStudy study = draw_study(chance, folder.path(), seed % 520 >= 400);
    const TemporaryFolder scratch(folder.path());
    RecordedRun run(study.job, folder.path() / "job", scratch.path(), kits, catalog);
    LeakFinder finder(sightings);
    for (const Stage& stage : study.stages) {
      const RecordedRun::Ended ended = run.run(stage);
      ++sightings[ended.completed ? "a job that completes"
                  : ended.job     ? "a job that fails"
                                  : "a job that fails its check"];
      if (!ended.job) break;
      for (std::size_t place = 0; const std::string site : site_names) {
        const Json& config = stage.sites.at(place++);
        if (const auto leaks = finder.examine(ended, site, config["policy"], run.workspace(site)); !leaks.empty())
          return fmt::format("at {}, {}\nsite.yml: {}\njob.yml: {}\n--set {}", site, fmt::join(leaks, "; "),
                             config.dump(), study.job.dump(), stage.overrides);
      }
    }
    return "";
  }

  TemporaryFolder folder;
  std::map<std::string, Kit> kits;
  Catalog catalog;
  LeakFinder::Sightings sightings;
};

}  // namespace

TEST_CASE_FIXTURE(Ground,
                  "whatever job a lead draws up, a site refuses it, or sends no marker and charges every release") {
  const char* chosen = secure_getenv("MUSTER_STUDIES");
  const std::string seeds = chosen != nullptr ? chosen : "0-519";
  const std::uint64_t last = std::stoull(seeds.substr(seeds.find('-') + 1));
  for (std::uint64_t seed = std::stoull(seeds); seed <= last; ++seed) {
    INFO("replay it with MUSTER_STUDIES=", seed);
    const std::string leak = run_study(seed);
    REQUIRE_MESSAGE(leak.empty(), leak);
  }
  fmt::print("studies {}: {}\n", seeds, sightings);
  // A test whose jobs were all refused, or that could not see a marker, would prove nothing.
  if (chosen != nullptr) return;
  CHECK(sightings["a job that completes"] > 150);
  for (const char* what : {"a single row's value, with the floor lifted",
                           "a single row's update, with the floor lifted",
                           "a bin of scores",
                           "a point",
                           "a charged update, under a budget",
                           "a masked result, where masks are required",
                           "a sum of boosting's, under masks",
                           "state that leaves through another executor",
                           "dropped state",
                           "a task that is sat out",
                           "a refusal",
                           "an unchanged tensor",
                           "a frozen tensor beside noise or masks",
                           "a sparse update",
                           "a sparse update that is made dense",
                           "an analysis's result",
                           "a cell that is withheld",
                           "a scorecard's group",
                           "a subgroup that is withheld",
                           "a site's own model",
                           "an update, under a budget for records",
                           "noisy figures, under a budget for records"})
    CHECK_MESSAGE(sightings[what] > 0, std::string(what));
}

TEST_CASE("the studies draw every built-in component that a table and no job code can run") {
  std::string all;
  for (std::uint64_t seed = 0; seed < 400; ++seed) {
    Chance chance(seed);
    all += draw_study(chance, "").job.dump();
  }
  const std::vector<std::string> job_code{"python", "script", "torch.script"};
  const std::vector<std::string> for_images_or_prediction{"torch.cnn", "torch.resnet", "torch.unet", "boosting.model",
                                                          "glm.model"};
  Catalog catalog;
  for (const ComponentType* type : catalog.all())
    if (type->kind != ComponentKind::dataset && !matches_any(job_code, type->name) &&
        !matches_any(for_images_or_prediction, type->name))
      CHECK_MESSAGE(all.find('"' + type->name + '"') != std::string::npos, type->name);
}

}  // namespace muster::test
