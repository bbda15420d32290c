#include "core/job/job_names.hpp"

#include <fmt/format.h>

#include <muster/text.hpp>

namespace muster {
namespace {

bool fits_one_of(const std::string& pattern, const std::vector<std::string>& names) {
  return std::ranges::any_of(names, [&](const std::string& name) { return matches_any({pattern}, name); });
}

auto filter_lists(const JobSpec& job) {
  return std::array{&job.site.data_filters, &job.site.result_filters, &job.server.data_filters,
                    &job.server.result_filters};
}

std::string place_of(const Setting& entry, std::string_view key) {
  const Setting* option = entry.find(key);
  return (option != nullptr ? *option : entry).where;
}

}  // namespace

std::vector<SiteName> site_names_in(const JobSpec& job) {
  std::vector<SiteName> names;
  for (const std::string& name : job.sites.only)
    if (!is_glob(name)) names.push_back({name, place_of(*job.root->find("sites"), "only")});
  for (const std::string& name : job.sites.external)
    names.push_back({name, place_of(*job.root->find("sites"), "external")});
  const auto add = [&](const std::vector<ComponentEntry>& entries) {
    for (const ComponentEntry& entry : entries)
      for (const std::string& name : entry.sites) names.push_back({name, place_of(*entry.setting, "sites")});
  };
  add(job.site.actors);
  for (const auto* filters : filter_lists(job)) add(*filters);
  return names;
}

std::vector<std::string> check_site_names(const std::vector<SiteName>& names, const std::vector<std::string>& sites,
                                          const std::vector<std::string>& edges) {
  const std::set<std::string> known(sites.begin(), sites.end());
  std::vector<std::string> warnings;
  for (const auto& [name, where, may_be_edge] : names) {
    if (known.contains(name) || (may_be_edge && fits_one_of(name, edges))) continue;
    std::vector<std::string> candidates = may_be_edge ? edges : std::vector<std::string>();
    if (!is_glob(name)) {
      candidates.insert(candidates.end(), sites.begin(), sites.end());
      throw InputError(
          fmt::format("{}: no site named \"{}\" has ever connected{} (To wait for a site that has yet to "
                      "come, list it under sites.required.)",
                      where, name, suggest(name, candidates)));
    }
    if (!fits_one_of(name, sites))
      warnings.push_back(fmt::format("{}: \"{}\" fitted no site when the job began", where, name));
  }
  return warnings;
}

void check_filter_tasks(const JobSpec& job) {
  std::vector<std::string> tasks;
  bool all_declared = true;
  for (const JobTerms::ControllerTerms& controller : job.terms.controllers) {
    if (!controller.built) return;
    all_declared = all_declared && controller.tasks_are_known();
    for (const auto& [task, traits] : controller.tasks) tasks.push_back(task);
  }
  for (const JobTerms::Helper& helper : job.terms.helpers) tasks.push_back(helper.task.name);
  for (const auto* filters : filter_lists(job))
    for (const ComponentEntry& filter : *filters)
      for (const std::string& pattern : filter.tasks)
        if (!fits_one_of(pattern, tasks) && (all_declared || !nearest_spelling(pattern, tasks).empty()))
          throw InputError(fmt::format("{}: nothing hands out the task \"{}\"{}", place_of(*filter.setting, "tasks"),
                                       pattern, suggest(pattern, tasks)));
}

}  // namespace muster
