#include <muster/text.hpp>

#include "admin.hpp"
#include "commands/commands.hpp"
#include "core/job/job_traits.hpp"
#include "steward/site_preview.hpp"
#include "terminal/plugin_text.hpp"

namespace muster::cli {
namespace {

struct JobCheckArguments {
  std::filesystem::path folder;
  std::vector<std::string> overrides;
  std::vector<std::filesystem::path> plugins;
  std::filesystem::path site;
  std::string site_name;
  std::filesystem::path kit;
  bool json = false;
};

/// That of the kit that the site.yml lies in, or else of its folder.
std::string site_name_of(const JobCheckArguments& arguments) {
  if (!arguments.site_name.empty()) return arguments.site_name;
  const std::filesystem::path folder = std::filesystem::absolute(arguments.site).lexically_normal().parent_path();
  return std::filesystem::exists(folder / "kit.yml") ? Kit::load_unfinished(folder).identity.name
                                                     : folder.filename().string();
}

/// Throws Error if the site would refuse the job.
std::vector<std::string> releases_at(const std::string& site, const JobCheckArguments& arguments, const JobCode& code,
                                     bool loads_code) {
  const SiteConfig config = SiteConfig::load(arguments.site);
  JobSpec job = load_job(arguments.folder, arguments.overrides, arguments.folder / "job.yml");
  Catalog catalog;
  config.code.with(arguments.plugins)
      .load_plugins(catalog, loads_code ? plugins_of_job(arguments.folder) : PluginFiles());
  add_traits(job, catalog);
  try {
    if (const std::string objection = config.code.objection(code, "site.yml"); !objection.empty())
      throw PolicyRefusal(objection);
    return preview_releases(config, job, code, site, catalog);
  } catch (const PolicyRefusal& refusal) {
    throw Error(fmt::format("{} would refuse the job: {}", site, refusal.what()));
  }
}

void run_job_check(const JobCheckArguments& arguments) {
  const LocalJob job(arguments.folder, arguments.overrides, arguments.plugins, LocalJob::Purpose::check);
  const JobCode code = code_in(job.files.carried.list);
  const std::string site = arguments.site.empty() ? "" : site_name_of(arguments);
  const auto releases =
      site.empty() ? std::vector<std::string>() : releases_at(site, arguments, code, !job.holds_back_code);
  Json json{{"name", job.spec.name},
            {"rounds", job.check.rounds},
            {"files", job.files.carried.list.files_size()},
            {"code", {{"files", code.files}, {"digest", code.digest}}},
            {"left_behind", job.files.left_behind},
            {"unchecked", job.check.deferred}};
  for (const proto::PluginBuild& build : job.builds) json["plugins"].push_back(plugin_json(build));
  if (!site.empty()) json["leaves"] = {{site, releases}};
  if (arguments.json) return print_json(json);
  fmt::print("{} is valid\n", printable(job.spec.name));
  if (!code.files.empty())
    fmt::print("it carries code ({}), with digest {}\n", printable(list_names(code.files)), code.digest);
  for (const proto::PluginBuild& build : job.builds)
    fmt::print("{} the plugin {}\n", build.carried() ? "it carries" : "checked with", printable(describe(build)));
  if (job.holds_back_code) fmt::print("none of that code was loaded, since `muster site inspect` wrote this folder\n");
  if (!job.files.left_behind.empty()) fmt::print("{}\n", describe_left_behind(job.files.left_behind));
  if (!job.check.deferred.empty())
    fmt::print("not known here, so left to the machines that have the plugins: {}\n",
               printable(list_names(job.check.deferred)));
  if (!job.check.server_files.empty())
    fmt::print("sites do not get {}\n",
               printable(list_names({job.check.server_files.begin(), job.check.server_files.end()})));
  if (!site.empty()) print_releases(site, releases);
}

}  // namespace

void add_job_check(CLI::App& job) {
  const auto [command, arguments] = add_command(job, "check", "Check a job folder, with no server", run_job_check);
  add_job_folder_options(command, arguments);
  add_json_option(command, arguments.json);
  CLI::Option* site = command
                          .add_option("--site", arguments.site,
                                      "Say what would leave the site with this site.yml, or why it would refuse")
                          ->type_name("SITE_YML");
  command
      .add_option("--site-name", arguments.site_name, "That site's name (default: that of the file's kit or folder)")
      ->needs(site)
      ->type_name("NAME");
  command.add_option("--kit", arguments.kit, "Not needed; accepted so that `check` can stand in for `submit`");
}

}  // namespace muster::cli
