#include <muster/text.hpp>

#include "admin.hpp"
#include "client/file_cache.hpp"
#include "commands/commands.hpp"
#include "core/job/job_traits.hpp"
#include "site/release/privacy_guard.hpp"
#include "site/site_config.hpp"
#include "site_preview.hpp"
#include "terminal/table.hpp"
#include "wire/keyring.hpp"
#include "wire/routes.hpp"

namespace muster::cli {
namespace {

struct SiteInspectArguments {
  StartArguments site;
  std::string id;
  std::filesystem::path out;
};

/// The datasets that the job's entries name for this site, and those that their components declare.
std::set<std::string> declared_datasets(const JobSpec& job, const std::string& site, Catalog& catalog) {
  std::set<std::string> names = job.datasets_at(site);
  const SideSpec& side = job.site;
  for (const auto* entries : {&side.actors, &side.data_filters, &side.result_filters, &side.handlers, &side.shared})
    for (const ComponentEntry& entry : *entries)
      if (const auto component = matches_any(entry.sites, site) ? entry.try_build(catalog) : nullptr)
        for (const std::string& name : component->datasets()) names.insert(name);
  return names;
}

/// Fills `releases` if the site has all of the job's components.
std::string verdict_on(const OpenedBundle& bundle, const SiteInspectArguments& arguments, const std::string& site,
                       std::vector<std::string>& releases) {
  const SiteConfig config = SiteConfig::load(arguments.site.config_file("site.yml"));
  try {
    JobSpec job = load_job(arguments.out, bundle.overrides);
    Catalog installed;
    config.code.load_plugins(installed);
    add_traits(job, installed);
    config.policy.check_job(job, site);
    std::string budgeted;
    for (const std::string& dataset : declared_datasets(job, site, installed)) {
      config.policy.check_dataset(dataset);
      if (config.policy.privacy_budget.contains(dataset)) budgeted = dataset;
    }
    PrivacyGuard::check_terms(job.terms, site,
                              {.budgeted = budgeted, .masks = config.policy.require_secure_aggregation.has_value()});
    const JobCode code = code_in(bundle.files);
    try {
      releases = preview_releases(config, job, code, site, installed);
    } catch (const UnknownType&) {  // NOLINT(bugprone-empty-catch): it comes with the job's own plugins
    }
    for (const auto& retuner : bundle.retuners) config.policy.check_signer(retuner.signer, "a retune's signer");
    config.check_origin(bundle.signer, code);
    return fmt::format(
        "finds nothing to refuse in its files; each task and result is checked again as it runs{}",
        std::filesystem::exists(job.folder / "plugins")
            ? ". Its own plugins were not loaded, so what they read is not known; `muster site check --job` loads them"
            : "");
  } catch (const PolicyRefusal& refusal) {
    return fmt::format("refuses it: {}", refusal.what());
  }
}

/// None of the job's code is loaded or run. The site's own components are built, to ask for their traits.
void run_site_inspect(const SiteInspectArguments& arguments) {
  const Kit kit = Kit::load(arguments.site.kit);
  kit.require(kit.identity.role == Role::site, "a site's");
  kit.keyring->revocations().keep_in(arguments.site.workspace_folder());
  require_empty_folder(arguments.out);
  Client client(kit);
  const FileSource source{client, route::inspect, Admin::request(arguments.id)};
  // The server has taken the job while its certificates were valid.
  const auto sent = source.list<proto::Bundle>();
  const OpenedBundle bundle = verify_bundle(kit, sent, sent.retunes_size() + 1);
  if (bundle.id != arguments.id) throw Error(fmt::format("the server sent job {} in its place", bundle.id));
  write_file(arguments.out / inspected_mark,
             std::string("While this file is here, Muster runs none of this folder's code.\n"));
  FileCache(TemporaryFolder(arguments.out).path()).unpack(source, bundle.sent_files(), arguments.out);
  std::vector<Row> rows{{"files", fmt::format("{} in {}, each as it was signed", bundle.sent_files().files_size(),
                                              arguments.out.string())},
                        {"signed by", fmt::format("{} ({}{}{})", bundle.signer.name, to_string(bundle.signer.role),
                                                  bundle.signer.org.empty() ? "" : " of ", bundle.signer.org)}};
  for (const std::string& path : bundle.withheld) rows.push_back({"stays at the server", path});
  for (const std::string& assignment :
       std::span(bundle.overrides).first(bundle.overrides.size() - bundle.retuned.size()))
    rows.push_back({"--set", assignment});
  for (const auto& [signer, assignments] : bundle.retuners)
    for (const std::string& assignment : assignments) rows.push_back({"retune by " + signer.name, assignment});
  const JobCode code = code_in(bundle.files);
  for (const std::string& file : code.files) rows.push_back({"code", file});
  for (const PluginFile& plugin : plugins_of_job(arguments.out)) rows.push_back({"plugin", describe(plugin.build)});
  rows.push_back({"code's digest", code.files.empty() ? "it carries no code" : code.digest});
  std::vector<std::string> releases;
  rows.push_back({"site.yml", verdict_on(bundle, arguments, kit.identity.name, releases)});
  print_table(rows);
  if (!releases.empty()) print_releases(kit.identity.name, releases);
}

}  // namespace

void add_site_inspect(CLI::App& site) {
  const auto [command, arguments] =
      add_command(site, "inspect", "Fetch a job's files to read before approving it", run_site_inspect);
  command.add_option("id", arguments.id, "The job's id")->required();
  arguments.site.add_to(command, "site.yml");
  command.add_option("--out", arguments.out, "An empty folder")->required()->type_name("DIR");
}

}  // namespace muster::cli
