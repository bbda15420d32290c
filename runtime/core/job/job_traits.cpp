#include "core/job/job_traits.hpp"

#include <fmt/format.h>

#include <muster/text.hpp>

#include "core/plugins/catalog.hpp"

namespace muster {
namespace {

bool names_task(const ComponentEntry& executor, const std::string& task) {
  return std::ranges::count(executor.tasks, task) > 0;
}

/// Adds an executor beside each that takes `helper.beside`, unless the job has its own. Only a controller's own task
/// can do without a dataset.
void add_helper_executors(JobSpec& job, const HelperTask& helper) {
  std::vector<ComponentEntry>& executors = job.site.actors;
  const auto is_own = [&](const ComponentEntry& entry) { return names_task(entry, helper.name); };
  for (const ComponentEntry& other :
       std::ranges::any_of(executors, is_own) ? std::vector<ComponentEntry>() : executors) {
    if (!other.takes(helper.beside) || (other.dataset().empty() && !helper.sends.empty())) continue;
    Setting& entry = job.root->find("site")->find("executors")->add({.where = other.setting->where});
    entry.put("tasks", Setting::scalar(helper.name));
    entry.put("type", Setting::scalar(helper.type));
    for (const char* key : {"sites", "dataset"})
      if (const Setting* value = other.setting->find(key)) entry.put(key, *value);
    executors.push_back(ComponentEntry::of(ComponentKind::executor, entry, {.folder = job.folder, .confined = true}));
  }
  // A pattern such as "*" is about the tasks that the job's author knows of.
  if (std::ranges::any_of(executors, is_own))
    for (ComponentEntry& entry : executors)
      if (!is_own(entry)) entry.except.push_back(helper.name);
}

/// Has the site's executor for `helper.beside` answer the helper's task too, unless another does.
void lend_executor(JobSpec& job, const HelperTask& helper, const std::string& site, const std::string& where) {
  const auto at_site = [&](const ComponentEntry& entry) { return site.empty() || matches_any(entry.sites, site); };
  for (const std::string& task : {helper.name, helper.beside}) {
    for (ComponentEntry& entry : job.site.actors) {
      if (!entry.takes(task) || !at_site(entry)) continue;
      entry.tasks.push_back(helper.name);
      return;
    }
  }
  throw InputError(fmt::format("{}: no entry of site.executors takes the task \"{}\" or \"{}\"{}", where, helper.name,
                               helper.beside, site.empty() ? "" : " at " + site));
}

void add_helpers(JobSpec& job, const ComponentType& type, const ComponentEntry& entry, const std::string& site) {
  for (const HelperTask& helper : type.traits.helpers(job.info(""))) {
    if (std::ranges::any_of(job.terms.helpers, [&](const auto& known) { return known.task.name == helper.name; }))
      continue;
    job.terms.helpers.push_back({helper, site});
    if (helper.type.empty())
      lend_executor(job, helper, site, entry.setting->where);
    else
      add_helper_executors(job, helper);
  }
}

void add_model_traits(JobSpec& job, Catalog& catalog) {
  // Such a job asks no site for its first model.
  if (job.earlier_weights) return;
  // A site that trains by a script must not load a heavy library just to learn that its models need no helper.
  const ComponentType* type = catalog.find_loaded(ComponentKind::model, job.model->type());
  const auto model = type != nullptr && type->traits.helpers ? job.model->try_build(catalog) : nullptr;
  if (!model) return;
  const std::string site = static_cast<const Model&>(*model).from_site();
  if (!site.empty() && !job.sites.allows(site))
    throw InputError(fmt::format("{}: sites.only leaves out {}", job.model->setting->where, site));
  if (!site.empty() && std::ranges::count(job.sites.required, site) == 0) job.sites.required.push_back(site);
  add_helpers(job, *type, *job.model, site);
}

void mask_in_pairs(const JobSpec& job, const ComponentEntry& controller, std::optional<SecureAggregation>& secure) {
  if (controller.setting->find("secure_aggregation") == nullptr)
    secure = {.threshold = std::clamp<std::size_t>(job.info("").min_sites, 1, 2), .by_default = true};
  if (secure) secure->pairwise = true;
}

/// For a controller that does not know all of its tasks: those that the job's executors name or usually take.
std::set<std::string> likely_tasks(const JobSpec& job, const TypeTraits& traits) {
  std::set<std::string> tasks;
  for (const ComponentEntry& executor : job.site.actors) {
    std::ranges::remove_copy_if(executor.tasks, std::inserter(tasks, tasks.end()), is_glob);
    for (const auto& [task, kind] : traits.usual_tasks)
      if (executor.takes(task)) tasks.insert(task);
  }
  for (const JobTerms::Helper& helper : job.terms.helpers) tasks.erase(helper.task.name);
  return tasks;
}

}  // namespace

void add_traits(JobSpec& job, Catalog& catalog) {
  if (job.model) add_model_traits(job, catalog);
  for (std::size_t place = 0; place < job.server.actors.size(); ++place) {
    const ComponentEntry& entry = job.server.actors[place];
    const ComponentType* type = catalog.find(entry.kind, entry.type());
    if (type == nullptr) continue;
    if (type->traits.helpers) add_helpers(job, *type, entry, "");
    JobTerms::ControllerTerms& terms = job.terms.controllers[place];
    terms.built = std::static_pointer_cast<Controller>(entry.try_build(catalog));
    if (!terms.built) continue;
    if (terms.built->has_fixed_cohort()) mask_in_pairs(job, entry, terms.secure);
    for (const HelperTask& helper : terms.built->helpers()) {
      if (!helper.type.empty()) add_helper_executors(job, helper);
      for (ComponentEntry& executor : job.site.actors)
        if (helper.type.empty() && executor.takes(helper.beside)) executor.tasks.push_back(helper.name);
    }
    std::vector<std::string> tasks = terms.built->tasks();
    if (terms.built->has_other_tasks()) std::ranges::copy(likely_tasks(job, type->traits), std::back_inserter(tasks));
    for (const std::string& task : tasks) terms.tasks[task] = terms.built->task_traits(task);
  }
}

}  // namespace muster
