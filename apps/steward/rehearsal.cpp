#include "steward/rehearsal.hpp"

#include <numeric>

#include <fmt/ranges.h>

#include <muster/text.hpp>

#include "data/census.hpp"
#include "site/worker/dataset_watch.hpp"

namespace muster::cli {
namespace {

JobInfo info_of(const std::optional<JobSpec>& job, Catalog& catalog) {
  if (!job) return {.data = {.use = DataSpec::Use::survey, .summarize = true}};
  JobInfo info = job->info("check");
  info.data.summarize = true;
  // A job of analyses alone reads their columns, and needs no label.
  if (const auto columns = job->terms.columns();
      !job->model && !columns.empty() &&
      std::ranges::all_of(job->terms.controllers, &JobTerms::ControllerTerms::reads_columns)) {
    info.data.use = DataSpec::Use::columns;
    info.data.columns = columns;
  }
  // With neither a model nor classes, as for boosted trees, any number may be a label.
  if (!job->model && info.data.classes.empty()) info.data.problem = "regression";
  // A script reads a table in its own way, and a model in a file names its own columns, so any cell will do.
  const auto has = [&](const ComponentEntry& entry, bool TypeTraits::* trait) {
    const ComponentType* type = catalog.find_loaded(entry.kind, entry.type());
    return type != nullptr && type->traits.*trait;
  };
  if (info.data.columns.empty() && info.data.use == DataSpec::Use::job &&
      ((job->model && has(*job->model, &TypeTraits::only_tensors)) ||
       std::ranges::all_of(job->site.actors, [&](const ComponentEntry& executor) {
         return has(executor, &TypeTraits::reads_own_files);
       })))
    info.data.use = DataSpec::Use::survey;
  return info;
}

HostSetup host_setup(const SiteConfig& config, const std::optional<JobSpec>& job, const std::string& site,
                     Catalog& catalog) {
  HostSetup setup = job ? config.host_for(*job, "check", site)
                        : HostSetup{.site = site, .components = config.around({}), .resources = config.resources};
  setup.job = info_of(job, catalog);
  return setup;
}

}  // namespace

Rehearsal::Rehearsal(const Kit& kit, const SiteConfig& config, const std::optional<JobSpec>& job, Catalog& catalog)
    : site_(kit.identity.name),
      job_(job),
      catalog_(catalog),
      is_external_(job && is_external(*job, site_, config, catalog)),
      run_(host_setup(config, job, site_, catalog), catalog),
      context_(run_, {.task = {.round = 1, .rounds = 1, .attempt = 1}, .state = &state_}) {
  for (const std::string& column : context_.job().data.numeric_columns())
    model_.meta.insert({{mean_key(column), 0.0}, {deviation_key(column), 1.0}});
}

std::set<std::string> Rehearsal::datasets() const {
  const std::vector<std::string> used = run_.datasets_used();
  return {used.begin(), used.end()};
}

std::vector<Row> Rehearsal::read(const std::string& name, std::vector<const TableSummary*>& summaries) {
  const Census census(context_.dataset(name), context_.job().data);
  if (get<std::string>(context_.dataset_entry(name), "format") == "files") return {};
  if (census.parts.empty()) throw Error("it lists no split");
  std::vector<Row> table{census.header({"       ", "SPLIT"})};
  for (const Census::Part& part : census.parts) {
    if (const TableSummary* own = part.split->summary(); own != nullptr && std::ranges::count(summaries, own) == 0)
      summaries.push_back(own);
    Rows rows(part.split->size());
    std::iota(rows.begin(), rows.end(), 0);
    if (rows.empty() && part.name == "train") throw Error("its train split has no samples");
    if (job_ && job_->model && is_read_in_batches(name))
      Samples(context_, name, part.name, model_.meta).stream(64, [](const Batch&, const Rows&) { return true; });
    else  // A table's cells were all read as it was opened.
      for (const std::int64_t& row : std::span(rows).first(part.split->summary() != nullptr && !part.split->decodes()
                                                               ? std::min<std::size_t>(rows.size(), 1)
                                                               : rows.size()))
        part.split->read({&row, 1});
    table.push_back(census.count({"", part.name}, part, rows));
    sizes_[{name, part.name}] = rows.size();
  }
  return table;
}

std::string Rehearsal::check_floor(std::size_t floor) const {
  std::vector<std::string> unscored;
  std::vector<std::string> uncounted;
  for (const auto& [task, split, evaluates] : reads()) {
    const ComponentEntry* executor = job_->executor_of(task, site_);
    if (executor == nullptr) continue;
    if (!is_counted(*executor)) {
      if (std::ranges::count(uncounted, task) == 0) uncounted.push_back(task);
      continue;
    }
    const auto size = sizes_.find({executor->dataset(), split});
    if (size == sizes_.end()) continue;
    const std::size_t rows = std::min(size->second, run_.executor(task)->most_rows().value_or(size->second));
    if (rows >= floor || floor == 1) continue;
    if (!evaluates)
      throw Error(fmt::format("the task \"{}\" would use {}, and policy.min_count is {}, so the site would sit it out",
                              task, plural(rows, "row"), floor));
    unscored.push_back(split);
  }
  // A controller with no task for evaluating scores whichever splits the site has.
  if (!job_->model)
    for (const auto& [place, rows] : sizes_)
      if (rows < floor && floor > 1 && std::ranges::count(unscored, place.second) == 0)
        unscored.push_back(place.second);
  if (unscored.empty())
    return fmt::format(
        "no task has fewer than {} rows{}", floor,
        uncounted.empty() ? "" : ", but those of the task " + list_names(uncounted) + " are not counted");
  return fmt::format("the site would not score the split {}, which has fewer than {} rows", list_names(unscored),
                     floor);
}

std::vector<std::string> Rehearsal::check_executors() {
  std::vector<std::string> found;
  for (Executor* executor : run_.executors())
    if (std::string own = executor->check_site(context_); !own.empty()) found.push_back(std::move(own));
  return found;
}

std::string Rehearsal::try_tasks() {
  std::stop_source aborted;
  aborted.request_stop();
  std::vector<std::string> tried;
  for (const auto& [task, split, evaluates] : reads()) {
    Executor* executor = run_.executor(task);
    if (executor == nullptr || !job_->model || !works_in_batches(*job_->executor_of(task, site_))) continue;
    if (model_.tensors.empty()) model_.tensors = context_.model().initial_weights(context_);
    Payload data = model_;
    data.meta.insert({{"split", split}, {"server_optimizer", true}});
    context_.scope.task_data = &model_;
    executor->execute(task, data, context_, AbortSignal(aborted.get_token()));
    tried.push_back(task == split ? task : fmt::format("{} on {}", task, split));
  }
  try_subgroups(*job_, site_, catalog_, context_);
  std::vector<std::string> found = check_executors();
  if (const auto asked = try_column_tasks(); !asked.empty())
    found.push_back("the site would answer " + list_names(asked));
  if (!tried.empty()) found.push_back("one batch has run for " + list_names(tried));
  return found.empty() ? "its components are built" : fmt::to_string(fmt::join(found, "; "));
}

std::vector<std::string> Rehearsal::try_column_tasks() {
  std::vector<std::string> tried;
  for (int place = 0; const JobTerms::ControllerTerms& controller : job_->terms.controllers) {
    TaskContext context(run_,
                        {.task = {.controller = place++, .round = 1, .rounds = 1, .attempt = 1}, .state = &state_});
    for (const auto& [task, traits] : controller.tasks) {
      if (traits.columns.empty() || run_.executor(task) == nullptr || (is_external_ && is_for_training(task, traits)))
        continue;
      try {
        const Payload result = run_.executor(task)->execute(task, {}, context, {});
        if (context.min_count() > 1 && std::cmp_less(result.samples, context.min_count()))
          throw TaskDeclined(fmt::format("it has {} with all of the values, and policy.min_count is {}",
                                         plural(result.samples, "row"), context.min_count()));
      } catch (const TaskDeclined& declined) {
        throw Error(
            fmt::format("the site would decline controller {} ({}): {}", place, controller.type, declined.what()));
      }
      tried.push_back(controller.type);
    }
  }
  return tried;
}

bool Rehearsal::works_in_batches(const ComponentEntry& executor) const {
  const ComponentType* type = catalog_.find_loaded(executor.kind, executor.type());
  return type != nullptr && type->traits.works_in_batches && matches_any(executor.sites, site_);
}

bool Rehearsal::is_read_in_batches(const std::string& dataset) const {
  return std::ranges::any_of(job_->site.actors, [&](const ComponentEntry& executor) {
    return executor.dataset() == dataset && works_in_batches(executor);
  });
}

bool Rehearsal::is_counted(const ComponentEntry& executor) const {
  const ComponentType* type = catalog_.find_loaded(executor.kind, executor.type());
  return type != nullptr && !type->traits.reads_own_files;
}

std::set<Rehearsal::Read> Rehearsal::reads() const {
  std::set<Read> all;
  for (const JobTerms::ControllerTerms& controller : job_->terms.controllers)
    for (const auto& [task, traits] : controller.tasks)
      for (const std::string& split : traits.splits)
        if (!is_external_ || (split == "test" && !is_for_training(task, traits)))
          all.insert({task, split, traits.release == ReleaseKind::evaluation});
  if (all.empty() && !is_external_) all.insert({"train", "train"});
  return all;
}

}  // namespace muster::cli
