#include "core/job/job_terms.hpp"

#include <fmt/format.h>

#include <muster/record_privacy.hpp>
#include <muster/scoring.hpp>
#include <muster/text.hpp>

namespace muster {

std::optional<SecureAggregation> SecureAggregation::read(Options& controller) {
  const char* help =
      "{threshold: 3} or the like masks the results, so that the server learns only their sum; false turns masks off";
  if (!controller.is_mapping("secure_aggregation")) {
    if (controller.optional<bool>("secure_aggregation", help) == true)
      controller.reject("secure_aggregation",
                        "secure_aggregation needs a threshold, as in {threshold: 3}, or is false; a controller that "
                        "masks by default needs no such option");
    return std::nullopt;
  }
  Options& entry = controller.section("secure_aggregation", help);
  SecureAggregation secure;
  secure.threshold = entry.required<std::size_t>("threshold", "the fewest sites in a sum; more than half of the cohort",
                                                 {.min = 2, .max = max_sites});
  secure.bits = std::stoi(entry.choice("bits", {"32", "64"}, "the size of each masked value of an update"));
  secure.range =
      entry.get("range", secure.range, "the largest magnitude of an update's values", {.min = 1e-9, .max = 1e18});
  // A threshold that is missing is reported later, and must not pass for one of 0 until then.
  return secure.threshold > 0 ? std::optional(secure) : std::nullopt;
}

void SecureAggregation::check(std::size_t cohort) const {
  if (pairwise && cohort > max_sites)
    throw InputError(
        fmt::format("masks take at most {} sites; for more, set \"secure_aggregation: false\"", max_sites));
  if (by_default && cohort < threshold)
    throw InputError(
        "only one site has rows to train on, so no mask could hide its sums; to go on with that site alone, set "
        "sites.min to 1");
  if (cohort > max_sites)
    throw InputError(fmt::format("secure aggregation takes at most {} sites in a round; set a cohort", max_sites));
  if (cohort < threshold)
    throw InputError(
        fmt::format("the threshold of secure aggregation is {}, but a round could have {}; raise sites.min, "
                    "cohort or quorum",
                    threshold, plural(cohort, "site")));
  if (2 * threshold <= cohort && !pairwise)
    throw InputError(
        fmt::format("the threshold of secure aggregation is {}, and must be more than half of the cohort of {}, or the "
                    "server could play one half against the other",
                    threshold, cohort));
}

std::int64_t JobTerms::ControllerTerms::times(const std::string& task) const {
  if (!tasks.contains(task)) return 0;
  const auto* counter = dynamic_cast<const CountsTasks*>(built.get());
  return counter != nullptr ? counter->times(task) : built->rounds();
}

std::vector<std::string> JobTerms::columns() const {
  std::vector<std::string> all;
  const auto add = [&all](const std::vector<std::string>& columns) {
    for (const std::string& column : columns)
      if (std::ranges::count(all, column) == 0) all.push_back(column);
  };
  for (const ControllerTerms& controller : controllers) {
    for (const auto& [task, traits] : controller.tasks) add(traits.columns);
    if (const auto* scorer = dynamic_cast<const ScoresModels*>(controller.built.get()))
      add(scorer->scoring().columns());
  }
  return all;
}

std::optional<ReleaseKind> JobTerms::asked_for(const TaskInfo& task) const {
  if (task.name == first_model_task) return ReleaseKind::own_model;
  if (task.controller < 0 || task.controller >= std::ssize(controllers)) return std::nullopt;
  const auto& declared = controllers[task.controller].tasks;
  return declared.contains(task.name) ? declared.at(task.name).release : std::nullopt;
}

bool JobTerms::asks_for_optional_model(const TaskInfo& task) const {
  return task.name != first_model_task && asked_for(task) == ReleaseKind::own_model &&
         controllers[task.controller].tasks.at(task.name).by_site == BySite::if_allowed;
}

std::optional<SecureAggregation> JobTerms::secure_for(int controller) const {
  if (controller >= 0 && controller < std::ssize(controllers)) return controllers[controller].secure;
  if (std::ranges::any_of(controllers, [](const ControllerTerms& one) { return one.secure.has_value(); }))
    throw Error(fmt::format("the job has no controller {}", controller));
  return std::nullopt;
}

}  // namespace muster
