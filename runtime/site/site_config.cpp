#include "site/site_config.hpp"

#include <ranges>

#include <fmt/format.h>

#include <muster/text.hpp>

#include "core/job/resources.hpp"
#include "core/plugins/job_plugins.hpp"

namespace muster {
namespace {

bool is_device(const std::string& name) {
  const bool numbered =
      name.starts_with("cuda:") && name.size() > 5 && name.find_first_not_of("0123456789", 5) == std::string::npos;
  return name == "auto" || name == "cpu" || name == "cuda" || numbered;
}

void add_paths(const Setting& setting, std::vector<std::filesystem::path>& paths) {
  if (!setting.path.empty()) paths.emplace_back(setting.path);
  for (const Setting& item : setting.items) add_paths(item, paths);
}

void read_site(SiteConfig& config, OptionReader& reader, const std::filesystem::path& file) {
  const std::filesystem::path& folder = reader.source().folder;
  config.own.datasets =
      read_entries(reader, "datasets", ComponentKind::dataset, "the site's data, under the names that jobs use");
  config.own.handlers = read_entries(reader, "handlers", ComponentKind::handler, "listen to the events of every job");
  config.resources = read_resources(reader, folder);
  config.resources.device = reader.get("device", config.resources.device, "where tasks run: auto, cpu or cuda:N");
  if (!is_device(config.resources.device))
    reader.reject("device", fmt::format("\"device\" must be auto, cpu or cuda:N, not \"{}\"", config.resources.device));
  config.log_format = read_log_format(reader);
  config.fetch_interval =
      reader.get("fetch_interval", config.fetch_interval,
                 "the longest wait before the site asks the server again; it never delays a round", at_least(1));
  config.abort_grace =
      reader.get("abort_grace", config.abort_grace, "how long an aborted task may go on before its worker is killed");
  config.stall_timeout =
      reader.get("stall_timeout", config.stall_timeout, "how long a transfer may make no progress", at_least(100));
  config.max_jobs = reader.get("max_jobs", config.max_jobs, "how many jobs run at once", {.min = 1, .max = 1024});
  config.keep_ended_jobs = reader.optional<Duration>(
      "keep_ended_jobs", "how long a job's files, state and models stay once it has ended; by default, for ever");
  OptionReader& policy = reader.section("policy", "what jobs may do here");
  config.code = CodePolicy::read(reader, policy, folder);
  config.policy = SitePolicy::read(policy);
  config.resources.sandbox = read_sandbox(policy, file, config.policy.clinical);
  config.code.sandboxed = config.resources.sandbox.has_value();
  config.own.data_filters = read_entries(policy, "task_data_filters", ComponentKind::filter,
                                         "change each task's data, before the job's own filters");
  config.own.result_filters = read_entries(policy, "task_result_filters", ComponentKind::filter,
                                           "change each result, after the job's own filters");
  reader.finish();
  for (auto* filters : {&config.own.data_filters, &config.own.result_filters})
    for (ComponentEntry& filter : *filters) filter.imposed = true;
  config.code.imposed = types_in(config.own);
  for (const ComponentEntry& filter : config.own.result_filters) config.policy.imposed_filters.push_back(filter.digest);
  // A budget or a rule under a misspelt name would protect nothing.
  const auto datasets = std::views::transform(config.own.datasets, &ComponentEntry::id);
  const auto require_dataset = [&](const char* key, const std::string& name) {
    if (std::ranges::count(datasets, name) == 0)
      policy.reject(
          key, fmt::format("there is no dataset \"{}\"{}", name, suggest(name, {datasets.begin(), datasets.end()})));
  };
  for (const auto& [name, budget] : config.policy.privacy_budget) require_dataset("privacy_budget", name);
  for (const auto& [name, rules] : config.policy.dataset_rules) require_dataset("dataset_rules", name);
  for (const auto& path : config.code.plugins)
    if (!std::filesystem::exists(path)) reader.reject("plugins", fmt::format("there is no {}", path.string()));
}

}  // namespace

SiteConfig SiteConfig::load(const std::filesystem::path& file) {
  SiteConfig config{.root = std::make_shared<Setting>(file.empty() ? Setting() : load_yaml(file))};
  OptionSource source{.folder = file.empty() ? file : std::filesystem::absolute(file).parent_path()};
  OptionReader reader(*config.root, "a site", source);
  read_site(config, reader, file);
  return config;
}

void SiteConfig::declare(OptionReader& reader) {
  SiteConfig config;
  read_site(config, reader, "site.yml");
}

void SiteConfig::check() const {
  Catalog catalog;
  catalog.use(code.own_options);
  code.own_options.check(catalog);
  std::vector<std::shared_ptr<Component>> built;
  for (const auto* entries : {&own.datasets, &own.handlers, &own.data_filters, &own.result_filters}) {
    for (const ComponentEntry& entry : *entries) {
      const bool known = catalog.find(entry.kind, entry.type()) != nullptr;
      if (known || (code.plugins.empty() && !catalog.plausibly_elsewhere(entry.kind, entry.type())))
        entry.build(catalog, built);
    }
  }
}

void SiteConfig::check_origin(const Identity& signer, const JobCode& job_code) const {
  policy.check_signer(signer);
  if (const std::string objection = code.objection(job_code, "site.yml"); !objection.empty())
    throw PolicyRefusal(objection);
}

const ComponentEntry& SiteConfig::dataset(const std::string& name) const {
  const auto entry = std::ranges::find(own.datasets, name, &ComponentEntry::id);
  if (entry != own.datasets.end()) return *entry;
  const auto names = std::views::transform(own.datasets, &ComponentEntry::id);
  throw InputError(fmt::format("{} has no dataset \"{}\"{}", root->where.substr(0, root->where.rfind(':')), name,
                               suggest(name, {names.begin(), names.end()})));
}

Setting SiteConfig::reading_of(const std::string& name) const {
  Setting entry = *dataset(name).setting;
  entry.items.remove_if([](const Setting& option) {
    return matches_any({"train", "val", "test", "holdout", "url", "password"}, option.key);
  });
  return entry;
}

void SiteConfig::hide_from_scripts(const std::filesystem::path& kit, const std::filesystem::path& workspace,
                                   Catalog& catalog) {
  // Simulated sites share their settings.
  if (!resources.sandbox || std::ranges::count(resources.sandbox->hidden, absolute(kit)) > 0) return;
  Sandbox& sandbox = *resources.sandbox;
  sandbox.hidden.insert(sandbox.hidden.end(), {absolute(kit), absolute(workspace)});
  for (const ComponentEntry& entry : own.datasets) add_paths(entry.filled(catalog), sandbox.datasets);
}

HostSetup SiteConfig::host_for(const JobSpec& job, const std::string& id, const std::string& site) const {
  HostSetup setup{.job = job.info(id),
                  .seed = job.seed,
                  .site = site,
                  .model = job.model,
                  .components = around(job.site),
                  .resources = resources,
                  .min_count = policy.min_count,
                  .terms = &job.terms};
  if (setup.model) setup.model->at_site = true;
  return setup;
}

SideSpec SiteConfig::around(SideSpec job) const {
  for (auto* entries : {&job.actors, &job.data_filters, &job.result_filters, &job.handlers, &job.shared})
    for (ComponentEntry& entry : *entries) entry.types = &policy.components;
  job.datasets = own.datasets;
  std::erase_if(job.datasets, [this](const ComponentEntry& entry) { return !policy.allows_dataset(entry.id()); });
  job.handlers.insert(job.handlers.begin(), own.handlers.begin(), own.handlers.end());
  job.data_filters.insert(job.data_filters.begin(), own.data_filters.begin(), own.data_filters.end());
  job.result_filters.insert(job.result_filters.end(), own.result_filters.begin(), own.result_filters.end());
  return job;
}

}  // namespace muster
