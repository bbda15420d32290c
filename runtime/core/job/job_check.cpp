#include "core/job/job_check.hpp"

#include <array>

#include <fmt/format.h>

#include <muster/record_privacy.hpp>
#include <muster/scoring.hpp>
#include <muster/text.hpp>

#include "core/job/job_names.hpp"
#include "core/job/job_traits.hpp"
#include "core/job/option_reader.hpp"
#include "core/plugins/catalog.hpp"

namespace muster {
namespace {

using Names = std::vector<std::string>;

/// Whether the result of any task that `counts` can be a model, or a change to one.
bool may_get_update(const JobTerms::ControllerTerms& controller,
                    const std::function<bool(const std::string&)>& counts) {
  return !controller.tasks_are_known() || std::ranges::any_of(controller.tasks, [&](const auto& task) {
    const ReleaseKind kind = task.second.release.value_or(ReleaseKind::update);
    return counts(task.first) && (kind == ReleaseKind::update || kind == ReleaseKind::own_model);
  });
}

bool only_scores(const JobTerms::ControllerTerms& controller) {
  return controller.tasks_are_known() && controller.tasks.size() == 1 &&
         dynamic_cast<const ScoresModels*>(controller.built.get()) != nullptr &&
         controller.tasks.begin()->second.release != ReleaseKind::update;
}

/// The server gets nothing but the sum of masked results. Compression leaves all but updates as they are.
void check_masking(const JobSpec& job, const ComponentEntry& controller, const JobTerms::ControllerTerms& terms) {
  const auto& results = job.terms.results;
  if (results && !results->can_be_summed() && may_get_update(terms, [](const std::string&) { return true; }))
    throw InputError(fmt::format(
        "{}: secure aggregation cannot sum results that each site {}; of compression.results, it takes only sparsify "
        "with \"select: random\" and no bits",
        controller.setting->where,
        results->choice == proto::Packed::LARGEST ? "sparsifies by its own largest values" : "rounds in its own way"));
}

class JobChecker {
 public:
  JobChecker(Catalog& catalog, bool at_server) : catalog_(catalog), at_server_(at_server) {}

  /// Null for a type that is left to another machine.
  std::shared_ptr<Component> build(const ComponentEntry& entry, bool may_defer) {
    std::shared_ptr<Component>& known = by_entry_[&entry];
    if (known) return known;
    if (!may_defer || !catalog_.plausibly_elsewhere(entry.kind, entry.type())) {
      OptionTraits declared;
      // The sites may have another build than the server, with other options, so the last word on those is theirs.
      const PluginFile* plugin = catalog_.plugin_of(entry.type());
      const bool theirs = at_server_ && may_defer && plugin != nullptr && !plugin->build.carried();
      if (!theirs || entry.try_build(catalog_)) known = entry.build(catalog_, built_, &declared);
      std::ranges::move(declared.site_names, std::back_inserter(site_names));
      if (known) return known;
    }
    if (entry.tasks.empty())
      throw InputError(fmt::format("{}: {} needs \"tasks\"", entry.setting->where, entry.type()));
    if (std::ranges::find(deferred, entry.type()) == deferred.end()) deferred.push_back(entry.type());
    return nullptr;
  }

  /// Returns the side's controllers or executors.
  std::vector<std::shared_ptr<Component>> check(const SideSpec& side, bool on_server, bool may_defer) {
    std::vector<std::shared_ptr<Component>> actors;
    actors.reserve(side.actors.size());
    for (const ComponentEntry& entry : side.actors) actors.push_back(build(entry, may_defer));
    check_filters(side.data_filters, on_server ? FilterPoint::data_leaving_server : FilterPoint::data_reaching_site,
                  may_defer);
    check_filters(side.result_filters,
                  on_server ? FilterPoint::result_reaching_server : FilterPoint::result_leaving_site, may_defer);
    for (const ComponentEntry& entry : side.handlers) build(entry, may_defer);
    for (const ComponentEntry& entry : side.shared) build(entry, may_defer);
    return actors;
  }

  /// Of all that has been built so far, nested components included.
  bool runs_job_code() const { return std::ranges::any_of(built_, &Component::runs_job_code); }

  Names deferred;
  std::vector<SiteName> site_names;

 private:
  void check_filters(const std::vector<ComponentEntry>& entries, FilterPoint point, bool may_defer) {
    for (const ComponentEntry& entry : entries)
      if (const auto filter = build(entry, may_defer))
        check_filter_point(entry, static_cast<const Filter&>(*filter), point);
  }

  Catalog& catalog_;
  bool at_server_;
  std::vector<std::shared_ptr<Component>> built_;
  std::map<const ComponentEntry*, std::shared_ptr<Component>> by_entry_;
};

/// Holds one task of a controller against the filters and the executors that it would meet.
class TaskChecker {
 public:
  TaskChecker(const JobSpec& job, JobChecker& checker, std::size_t controller, std::string task)
      : job_(job),
        checker_(checker),
        terms_(job.terms.controllers[controller]),
        task_(std::move(task)),
        asked_(terms_.tasks.at(task_)) {}

  void check() {
    if (terms_.secure && terms_.secure->by_default && asked_.release == ReleaseKind::sum)
      refuse_server_filters(
          "this controller masks its sums unless it has \"secure_aggregation: false\", so the server sees no single "
          "result to filter");
    if (terms_.secure && !terms_.secure->by_default && asked_.release && asked_.release != ReleaseKind::evaluation)
      refuse_server_filters("under secure aggregation the server sees no single result to filter");
    if (asked_.rounds_at_edges) check_edge_rounds();
    if (asked_.release == ReleaseKind::sum || asked_.release == ReleaseKind::summary) refuse_noise();
    if (!asked_.executor.empty()) check_executor_type();
    check_executors();
  }

 private:
  template <class T>
  std::shared_ptr<T> build(const ComponentEntry& entry) {
    return std::static_pointer_cast<T>(checker_.build(entry, true));
  }

  void refuse_server_filters(const char* why) const {
    for (const ComponentEntry& filter : job_.server.result_filters)
      if (filter.takes(task_))
        throw InputError(
            fmt::format("{}: {}; move {} to site.task_result_filters", filter.setting->where, why, filter.type()));
  }

  void check_edge_rounds() {
    refuse_server_filters("with edge_rounds the server sees no site's result to filter");
    for (const ComponentEntry& entry : job_.server.data_filters) {
      const auto filter = build<Filter>(entry);
      if (entry.takes(task_) && (entry.sites != Names{"*"} || (filter && filter->per_site())))
        throw InputError(
            fmt::format("{}: with edge_rounds an edge's sites all train one model; move {} to site.task_data_filters",
                        entry.setting->where, entry.type()));
    }
  }

  void refuse_noise() {
    for (const ComponentEntry& entry : job_.site.result_filters)
      if (const auto filter = entry.takes(task_) ? build<Filter>(entry) : nullptr; filter && filter->noise())
        throw InputError(fmt::format("{}: {} adds noise to a model's updates, and cannot protect what {} asks for: {}",
                                     entry.setting->where, entry.type(), terms_.type, describe(*asked_.release)));
  }

  /// An entry behind one of the right type may be meant for other tasks, and never get this one.
  void check_executor_type() const {
    const auto first = std::ranges::find_if(job_.site.actors, [this](const auto& entry) { return entry.takes(task_); });
    if (first != job_.site.actors.end() && first->type() != asked_.executor)
      throw InputError(fmt::format(
          "{}: {} would get the task \"{}\" of {}, which only the executor {} can answer; list an entry of that type "
          "first, or narrow this one's \"tasks\"",
          first->setting->where, first->type(), task_, terms_.type, asked_.executor));
  }

  void check_executors() {
    for (const ComponentEntry& entry : job_.site.actors) {
      const auto executor = entry.takes(task_) ? build<Executor>(entry) : nullptr;
      try {
        if (executor) executor->check_task(task_, asked_);
      } catch (const InputError& error) {
        throw InputError(fmt::format("{}: {}", entry.setting->where, error.what()));
      }
    }
  }

  const JobSpec& job_;
  JobChecker& checker_;
  const JobTerms::ControllerTerms& terms_;
  const std::string task_;
  const TaskTraits& asked_;
};

/// Noise for records in an executor that gets no task would leave its job unprotected in silence. A job that scores a
/// finished model may keep the trainer that has made it.
void refuse_idle_noise(const JobSpec& job, const ComponentEntry& entry, const ProtectsRecords& executor) {
  const auto may_use_it = [&](const JobTerms::ControllerTerms& controller) {
    return !controller.tasks_are_known() ||
           std::ranges::any_of(controller.tasks, [&](const auto& task) { return entry.takes(task.first); });
  };
  const auto adds_noise = [&](const std::string& task) {
    return executor.cover(task) == ProtectsRecords::Cover::noise;
  };
  const auto is_taken = [&](const JobTerms::Helper& helper) { return entry.takes(helper.task.name); };
  if (std::ranges::any_of(entry.tasks, adds_noise) && std::ranges::none_of(job.terms.controllers, may_use_it) &&
      std::ranges::none_of(job.terms.helpers, is_taken) && std::ranges::none_of(job.terms.controllers, only_scores))
    throw InputError(fmt::format(
        "{} adds noise for each record, but gets no task, so the job's results would have none; take the entry out",
        entry.type()));
}

void check_record_noise(const JobSpec& job, const Model* model, Catalog& catalog) {
  for (const ComponentEntry& entry : job.site.actors) {
    const auto executor = catalog.find_loaded(entry.kind, entry.type()) != nullptr ? entry.try_build(catalog) : nullptr;
    try {
      if (const auto* noising = dynamic_cast<const ProtectsRecords*>(executor.get())) {
        noising->check_job(model, job.info(""));
        refuse_idle_noise(job, entry, *noising);
      }
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}: {}", entry.setting->where, error.what()));
    }
  }
}

/// The first model leaves its site as it is.
void check_first_model(const JobSpec& job) {
  const std::string& where = job.model->setting->where;
  if (job.terms.secure_for(0))
    throw InputError(where +
                     ": under secure aggregation no site's own model may leave it; give the first model as a file");
  for (const auto* filters : {&job.site.result_filters, &job.server.result_filters})
    for (const ComponentEntry& entry : *filters)
      if (entry.takes(std::string(first_model_task)) && std::ranges::count(entry.tasks, first_model_task) == 0)
        throw InputError(
            fmt::format("{}: {} would also get the first model, which is no update; give it \"tasks: [train]\", or "
                        "give the model as a file",
                        entry.setting->where, entry.type()));
}

/// Whoever masks one controller's results expects that of the whole job.
void check_unmasked(const JobSpec& job) {
  const auto& controllers = job.terms.controllers;
  const auto masking =
      std::ranges::find_if(controllers, [](const auto& terms) { return terms.secure && !terms.secure->by_default; });
  for (std::size_t place = 0; masking != controllers.end() && place < controllers.size(); ++place) {
    const Setting& entry = *job.server.actors[place].setting;
    if (entry.find("secure_aggregation") != nullptr || controllers[place].secure) continue;
    for (const auto& [task, asked] : controllers[place].tasks)
      if (asked.release != ReleaseKind::evaluation)
        throw InputError(fmt::format(
            "{}: {} gets {} without masks in the task \"{}\", though controller {} ({}) uses secure aggregation; take "
            "it out, or say that you mean this by giving it \"secure_aggregation: false\"",
            entry.where, controllers[place].type, asked.release ? describe(*asked.release) : "each site's result", task,
            masking - controllers.begin() + 1, masking->type));
  }
}

/// A server that filters what sites see of the model does not mean them to get it as a file.
std::set<std::string> files_kept_at_server(const JobSpec& job, Catalog& catalog) {
  OptionTraits declared;
  if (job.model && !job.server.data_filters.empty()) job.model->try_build(catalog, &declared);
  return declared.server_files;
}

/// A filter that protects updates, and gets none, would leave its job unprotected in silence.
void check_protection(const JobSpec& job, JobChecker& checker) {
  for (const auto* filters : {&job.site.result_filters, &job.server.result_filters}) {
    for (const ComponentEntry& entry : *filters) {
      const auto feeds_it = [&](const JobTerms::ControllerTerms& controller) {
        return may_get_update(controller, [&](const std::string& task) { return entry.takes(task); });
      };
      const auto filter = std::static_pointer_cast<Filter>(checker.build(entry, true));
      if (filter && filter->protects_updates() && std::ranges::none_of(job.terms.controllers, feeds_it))
        throw InputError(
            fmt::format("{}: {} works on a model's updates, and none of its tasks has one, so it would do nothing",
                        entry.setting->where, entry.type()));
    }
  }
}

bool has_weights(const JobSpec& job) {
  return job.model && (job.model->setting->find("weights") != nullptr || job.model->setting->find("file") != nullptr);
}

/// A network that has only been drawn at random can score well enough for nobody to notice.
void require_trained_model(const JobSpec& job, Catalog& catalog) {
  const JobTerms::ControllerTerms& first = job.terms.controllers.front();
  if (!only_scores(first) || !job.model || has_weights(job)) return;
  const ComponentType* type = catalog.find_loaded(ComponentKind::model, job.model->type());
  if (type != nullptr && !type->traits.only_tensors && catalog.plugin_of(type->name) == nullptr)
    throw InputError(fmt::format("{}: {} would score a model that nothing has trained; give the model its \"weights\"",
                                 job.model->setting->where, first.type));
}

void require_executor(const JobSpec& job, const ComponentEntry& controller, const std::string& task) {
  for (const ComponentEntry& executor : job.site.actors)
    if (executor.takes(task)) return;
  for (const ComponentEntry& executor : job.site.actors)
    if (const std::string near = nearest_spelling(task, executor.tasks); !near.empty())
      throw InputError(fmt::format("{}: nothing hands out the task \"{}\"; did you mean \"{}\"?",
                                   executor.setting->find("tasks")->where, near, task));
  for (const JobTerms::Helper& helper : job.terms.helpers)
    if (helper.task.name == task)
      throw InputError(fmt::format(
          "{}: {} hands out the task \"{}\". Its executor is added by itself only beside one for \"{}\" that has "
          "the option \"dataset\", so add an entry of type {} to site.executors",
          controller.setting->where, controller.type(), task, helper.task.beside, helper.task.type));
  Names taken;
  for (const ComponentEntry& executor : job.site.actors) std::ranges::copy(executor.tasks, std::back_inserter(taken));
  throw InputError(fmt::format("{}: {} hands out the task \"{}\", but no entry of site.executors takes it{}",
                               controller.setting->where, controller.type(), task,
                               taken.empty() ? "" : "; they take " + list_names(taken)));
}

/// A model with weights may bring along what a helper would be asked for, such as the scaling of its inputs.
void require_helpers(const JobSpec& job, const ComponentEntry& controller, Catalog& catalog) {
  const ComponentType* type = catalog.find_loaded(controller.kind, controller.type());
  if (type == nullptr || !type->traits.helpers || job.earlier_weights || has_weights(job)) return;
  for (const HelperTask& helper : type->traits.helpers(job.info(""))) require_executor(job, controller, helper.name);
}

}  // namespace

JobCheck check_job(JobSpec& job, Catalog& catalog, bool at_server) {
  add_traits(job, catalog);
  JobChecker checker(catalog, at_server);
  const auto model = job.model ? checker.build(*job.model, !at_server) : nullptr;
  const auto controllers = checker.check(job.server, true, !at_server);
  const bool server_runs_job_code = checker.runs_job_code();
  checker.check(job.site, false, true);
  JobCheck check{.deferred = checker.deferred, .server_runs_job_code = server_runs_job_code};
  if (model && !job.earlier_weights && !static_cast<Model&>(*model).from_site().empty()) check_first_model(job);
  try {
    if (model) static_cast<const Model&>(*model).check(job.info(""));
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", job.model->setting->where, error.what()));
  }
  check_record_noise(job, static_cast<const Model*>(model.get()), catalog);
  std::set<std::string> folders;
  for (std::size_t i = 0; i < controllers.size(); ++i) {
    if (!controllers[i]) continue;
    const auto& controller = static_cast<const Controller&>(*controllers[i]);
    const ComponentEntry& entry = job.server.actors[i];
    if (controller.needs_model() && !job.model)
      throw InputError(fmt::format("{}: {} needs the job to have a \"model\"", entry.setting->where, entry.type()));
    for (const std::string& task : controller.tasks()) require_executor(job, entry, task);
    require_helpers(job, entry, catalog);
    const JobTerms::ControllerTerms& terms = job.terms.controllers[i];
    if (terms.secure && !terms.secure->pairwise) check_masking(job, entry, terms);
    for (const auto& [task, asked] : terms.tasks) TaskChecker(job, checker, i, task).check();
    try {
      if (terms.secure && terms.secure->pairwise) terms.secure->check(job.info("").min_sites);
      controller.check(job.info(""));
      if (const auto* scorer = dynamic_cast<const ScoresModels*>(&controller)) scorer->scoring().subgroups(job.data);
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}: {}", entry.setting->where, error.what()));
    }
    if (const std::string folder = controller.result_folder(); !folder.empty() && !folders.insert(folder).second)
      throw InputError(fmt::format("{}: two controllers would save their files in {}; give one a \"name\"",
                                   entry.setting->where, folder));
    check.rounds += controller.rounds();
  }
  check_unmasked(job);
  require_trained_model(job, catalog);
  check.server_files = files_kept_at_server(job, catalog);
  check_filter_tasks(job);
  check_protection(job, checker);
  check.site_names = site_names_in(job);
  std::ranges::move(checker.site_names, std::back_inserter(check.site_names));
  return check;
}

void check_filter_point(const ComponentEntry& entry, const Filter& filter, FilterPoint point) {
  constexpr std::array places{"task data leaving the server", "task data reaching a site", "results leaving a site",
                              "results reaching the server"};
  if (!filter.works_at(point))
    throw InputError(fmt::format("{}: the filter {} does not work on {}", entry.setting->where, entry.type(),
                                 places.at(static_cast<std::size_t>(point))));
}

}  // namespace muster
