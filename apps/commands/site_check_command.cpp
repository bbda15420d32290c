#include <set>

#include <fmt/format.h>

#include <muster/text.hpp>

#include "client/client.hpp"
#include "commands/commands.hpp"
#include "core/job/job_traits.hpp"
#include "core/job/task_context.hpp"
#include "site/release/privacy_ledger.hpp"
#include "site/release/result_audit.hpp"
#include "site/site_config.hpp"
#include "steward/rehearsal.hpp"
#include "steward/site_preview.hpp"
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
  return fmt::format("{}, with {}", to_string(run.stats().at("device")), plural(config.resources.threads, "thread"));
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
  if (config.own.datasets.empty())
    list.check("datasets", [] { return "site.yml lists none, so only jobs that read no data can run here"; });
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
