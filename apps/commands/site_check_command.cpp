#include <numeric>
#include <set>

#include <fmt/ranges.h>

#include <muster/text.hpp>

#include "client/client.hpp"
#include "commands/commands.hpp"
#include "core/job/job_traits.hpp"
#include "core/job/task_context.hpp"
#include "data/census.hpp"
#include "site/release/privacy_ledger.hpp"
#include "site/release/result_audit.hpp"
#include "site/site_config.hpp"
#include "site/worker/dataset_watch.hpp"
#include "steward/site_preview.hpp"
#include "steward/record_cost.hpp"
#include "terminal/checklist.hpp"
#include "terminal/plugin_text.hpp"
#include "wire/bundle.hpp"
#include "wire/job_files.hpp"
#include "wire/keyring.hpp"
#include "wire/routes.hpp"

namespace muster::cli {
namespace {

namespace fs = std::filesystem;

struct SiteCheckArguments {
  StartArguments site;
  fs::path job;
  bool json = false;
};

std::string check_certificate(const Kit& kit) {
  kit.verify(read_text(kit.certificate_file()), "check", kit.sign("check"));
  const std::string warning = kit.identity.expiry(warn_ahead);
  return !warning.empty() ? warning
                          : fmt::format("{} in the project {}, valid until {:.10}", kit.identity.name, kit.project,
                                        format_time(kit.identity.expires));
}

std::string check_connection(const Kit& kit, const SiteConfig& config) {
  Client client(kit, config.stall_timeout);
  client.call(route::hello, {});
  return client.server_name() + " accepts this site";
}

/// Runs the smallest of models there.
std::string check_device(const SiteConfig& config, Catalog& catalog) {
  Setting model = parse_yaml("{type: torch.mlp, layers: [1, 1]}", "model");
  ComponentHost run(
      {.site = "site", .model = ComponentEntry::of(ComponentKind::model, model, {}), .resources = config.resources},
      catalog);
  TaskContext context(run);
  context.model().predictor({.tensors = context.model().initial_weights(context)},
                            context)(Tensor::zeros("", DType::f32, {1, 1}));
  return fmt::format("{}, with {} thread{}", to_string(run.stats().at("device")), config.resources.threads,
                     config.resources.threads == 1 ? "" : "s");
}

std::string describe_policy(const SiteConfig& config) {
  std::vector<std::string> filters;
  for (const auto* entries : {&config.own.data_filters, &config.own.result_filters})
    for (const ComponentEntry& entry : *entries) filters.push_back(entry.type());
  std::string rules;
  for (const auto& [dataset, own] : config.policy.dataset_rules)
    rules += fmt::format("; {} is for the admins {} of {}", dataset, list_names(own.submitters), list_names(own.orgs));
  return fmt::format("approval: {}; job code: {}{}; filters: {}{}", config.policy.manual_approval ? "manual" : "auto",
                     list_names(config.code.job_code, 3), config.resources.sandbox ? ", in a sandbox" : "",
                     filters.empty() ? "none" : list_names(filters), rules);
}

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

/// The site's components as a job would have them, with nothing connected to the server.
class Rehearsal {
 public:
  Rehearsal(const Kit& kit, const SiteConfig& config, const std::optional<JobSpec>& job, Catalog& catalog)
      : site_(kit.identity.name),
        job_(job),
        catalog_(catalog),
        is_external_(job && is_external(*job, site_, config, catalog)),
        run_(host_setup(config, job, site_, catalog), catalog),
        context_(run_, {.task = {.round = 1, .rounds = 1, .attempt = 1}, .state = &state_}) {
    for (const std::string& column : context_.job().data.numeric_columns())
      model_.meta.insert({{mean_key(column), 0.0}, {deviation_key(column), 1.0}});
  }

  std::set<std::string> datasets() const {
    const std::vector<std::string> used = run_.datasets_used();
    return {used.begin(), used.end()};
  }

  /// Reads every sample, and returns the table of class counts. Adds what it has found in each file that is a table.
  std::vector<Row> read(const std::string& name, std::vector<const TableSummary*>& summaries) {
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

  /// Holds the rows of each split that the job reads against the site's floor. Throws Error if the site would sit out a
  /// task that is no evaluation.
  std::string check_floor(std::size_t floor) const {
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
        throw Error(
            fmt::format("the task \"{}\" would use {} row(s), and policy.min_count is {}, so the site would sit it out",
                        task, rows, floor));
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

  RecordCost record_cost() { return {job_->terms, run_, context_}; }

  /// Has each executor look for what it needs on this machine. Empty if none has anything to look for.
  std::vector<std::string> check_executors() {
    std::vector<std::string> found;
    for (Executor* executor : run_.executors())
      if (std::string own = executor->check_site(context_); !own.empty()) found.push_back(std::move(own));
    return found;
  }

  /// For an executor that works in batches, a task that is aborted from the start is a trial of one batch.
  std::string try_tasks() {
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

 private:
  /// Runs each task that names its columns, and returns the controllers of those.
  std::vector<std::string> try_column_tasks() {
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
            throw TaskDeclined(fmt::format("it has {} row(s) with all of the values, and policy.min_count is {}",
                                           result.samples, context.min_count()));
        } catch (const TaskDeclined& declined) {
          throw Error(
              fmt::format("the site would decline controller {} ({}): {}", place, controller.type, declined.what()));
        }
        tried.push_back(controller.type);
      }
    }
    return tried;
  }

  bool works_in_batches(const ComponentEntry& executor) const {
    const ComponentType* type = catalog_.find_loaded(executor.kind, executor.type());
    return type != nullptr && type->traits.works_in_batches && matches_any(executor.sites, site_);
  }

  bool is_read_in_batches(const std::string& dataset) const {
    return std::ranges::any_of(job_->site.actors, [&](const ComponentEntry& executor) {
      return executor.dataset() == dataset && works_in_batches(executor);
    });
  }

  bool is_counted(const ComponentEntry& executor) const {
    const ComponentType* type = catalog_.find_loaded(executor.kind, executor.type());
    return type != nullptr && !type->traits.reads_own_files;
  }

  struct Read {
    std::string task;
    std::string split;
    bool evaluates = false;
    auto operator<=>(const Read&) const = default;
  };

  /// Each task with a split that it reads. A controller that declares nothing is taken to train.
  std::set<Read> reads() const {
    std::set<Read> all;
    for (const JobTerms::ControllerTerms& controller : job_->terms.controllers)
      for (const auto& [task, traits] : controller.tasks)
        for (const std::string& split : traits.splits)
          if (!is_external_ || (split == "test" && !is_for_training(task, traits)))
            all.insert({task, split, traits.release == ReleaseKind::evaluation});
    if (all.empty() && !is_external_) all.insert({"train", "train"});
    return all;
  }

  std::string site_;
  const std::optional<JobSpec>& job_;
  Catalog& catalog_;
  bool is_external_;
  DurableState state_;
  ComponentHost run_;
  TaskContext context_;
  Payload model_;
  /// By dataset and split.
  std::map<std::pair<std::string, std::string>, std::size_t> sizes_;
};

/// With a job, those that it names for this site.
std::set<std::string> datasets_to_read(const SiteConfig& config, const std::optional<JobSpec>& job,
                                       const Rehearsal& rehearsal) {
  if (job) return rehearsal.datasets();
  std::set<std::string> names;
  for (const ComponentEntry& entry : config.own.datasets)
    if (config.policy.allows_dataset(entry.id())) names.insert(entry.id());
  return names;
}

void run_site_check(const SiteCheckArguments& arguments) {
  const Kit kit = Kit::load(arguments.site.kit);
  kit.require(kit.identity.role == Role::site, "a site's");
  const fs::path workspace = arguments.site.workspace_folder();
  kit.keyring->revocations().keep_in(workspace);
  SiteConfig config = SiteConfig::load(arguments.site.config_file("site.yml"));
  config.check();
  const JobCode code = arguments.job.empty() ? JobCode() : code_in(read_job_folder(arguments.job).carried.list);
  auto job =
      arguments.job.empty() ? std::nullopt : std::optional(load_job(arguments.job, {}, arguments.job / "job.yml"));
  const std::string objection = config.code.objection(code, "site.yml");
  Catalog catalog;
  config.code.load_plugins(catalog, job && objection.empty() ? plugins_of_job(job->folder) : PluginFiles());
  config.code.own_options.check(catalog);
  config.hide_from_scripts(kit.folder, workspace, catalog);

  Checklist list(arguments.json);
  list.check("certificate", [&] { return check_certificate(kit); });
  list.check("connection", [&] { return check_connection(kit, config); });
  if (catalog.find(ComponentKind::model, "torch.mlp") != nullptr)
    list.check("device", [&] { return check_device(config, catalog); });
  list.document["plugins"] = Json::array();
  for (const PluginFile& plugin : catalog.plugins()) {
    list.document["plugins"].push_back(plugin_json(plugin.build));
    list.check("plugin", [&] { return describe(plugin.build) + " from " + plugin.path.string(); });
  }
  if (const auto types = config.code.own_options.types(); !types.empty())
    list.check("components", [&] { return "the site has its own options for " + list_names(types); });
  std::optional<Rehearsal> rehearsal;
  std::vector<std::string> releases;
  const bool allowed = list.check("policy", [&] {
    if (!objection.empty()) throw Error("the job would be refused: " + objection);
    if (job) {
      add_traits(*job, catalog);
      releases = preview_releases(config, *job, code, kit.identity.name, catalog);
    }
    rehearsal.emplace(kit, config, job, catalog);
    return describe_policy(config);
  });
  if (!allowed) return list.finish();
  const PrivacyLedger ledger(ledger_folder(workspace, kit.identity.name), "", "");
  for (const auto& [name, budget] : config.policy.privacy_budget)
    list.check("budget of " + name, [&] {
      ledger.require_at_least(audited_releases(workspace, kit.identity.name));
      return fmt::format("epsilon {:.4g} of {:g} is spent{}", ledger.epsilon_spent(name, budget), budget.epsilon,
                         budget.by_record ? ", for one record" : "");
    });
  bool readable = true;
  for (const std::string& name : datasets_to_read(config, job, *rehearsal)) {
    std::vector<Row> table;
    std::vector<const TableSummary*> summaries;
    readable = list.check("dataset " + name, [&]() -> std::string {
      table = rehearsal->read(name, summaries);
      if (table.empty()) return "its paths exist";
      const bool doubtful =
          std::ranges::any_of(summaries, [](const TableSummary* one) { return !one->doubts.empty(); });
      if (doubtful) return "every sample can be read, but see the notes below";
      return job ? "every sample suits the job" : "every sample can be read";
    }) && readable;
    if (!table.empty()) list.show(table);
    for (const TableSummary* summary : summaries) list.show(*summary);
  }
  if (job && readable) {
    list.check("min_count", [&] { return rehearsal->check_floor(config.policy.min_count); });
    if (list.check("job " + job->name, [&] { return rehearsal->try_tasks(); })) {
      const RecordCost cost = rehearsal->record_cost();
      for (const std::string& sentence : cost.sentences()) list.check("noise", [&] { return sentence; });
      for (const auto& [name, budget] : config.policy.privacy_budget)
        if (budget.by_record && !cost.sentences().empty() && rehearsal->datasets().contains(name))
          list.check("cost", [&] { return cost.hold_against(name, budget, ledger); });
    }
  }
  if (job) list.document["leaves"] = releases;
  if (job && !arguments.json) print_releases(kit.identity.name, releases);
  list.finish();
}

}  // namespace

void add_site_check(CLI::App& site) {
  const auto [command, arguments] = add_command(
      site, "check", "Test the kit, the connection, the device and the data; sends no data", run_site_check);
  arguments.site.add_to(command, "site.yml");
  add_json_option(command, arguments.json);
  command.add_option("--job", arguments.job, "A job folder to hold the policy and the data against")->type_name("DIR");
}

}  // namespace muster::cli
