#include <muster/text.hpp>

#include "admin.hpp"
#include "commands/commands.hpp"
#include "site/agent/agent.hpp"
#include "site/agent/kept_jobs.hpp"
#include "site/agent/workspace.hpp"
#include "site/site_config.hpp"
#include "terminal/plugin_text.hpp"
#include "terminal/stop_signal.hpp"
#include "terminal/table.hpp"
#include "wire/routes.hpp"

namespace muster::cli {
namespace {

void start(const StartArguments& arguments) {
  const Kit kit = Kit::load(arguments.kit);
  kit.require(kit.identity.role == Role::site, "a site's");
  const std::filesystem::path config = arguments.config_file("site.yml");
  use_log_format(SiteConfig::load(config).log_format);
  const StopSignal stop(kit.identity.name, arguments.workspace_folder() / "site.log");
  run_agent({.kit = kit,
             .workspace = arguments.workspace_folder(),
             .sites = {{kit.identity.name, config.empty() ? kit.folder / "site.yml" : config, config.empty()}},
             .worker_command = worker_command()},
            stop.token());
}

struct ForgetArguments {
  StartArguments site;
  std::string id;
};

void forget(const ForgetArguments& arguments) {
  const Kit kit = Kit::load(arguments.site.kit);
  kit.require(kit.identity.role == Role::site, "a site's");
  const std::filesystem::path workspace = arguments.site.workspace_folder();
  if (!exists(workspace / "jobs")) throw InputError(workspace.string() + " has no jobs; give the site's --workspace");
  KeptJobs(workspace).forget(arguments.id, AuditLog(workspace), kit.identity.name);
  fmt::print("forgot job {}; the privacy ledger and the audit log keep what they say of it\n", arguments.id);
}

void check_health(const StartArguments& arguments) {
  if (!exists(arguments.workspace_folder() / "site.log"))
    throw Error(fmt::format("no site has run in {}; give its --workspace", arguments.workspace_folder().string()));
  const auto silence = time_since_contact(arguments.workspace_folder());
  if (!silence || *silence > longest_healthy_silence)
    throw Error(fmt::format(
        "the site {}; it is not running, cannot reach its server, or its machine is in trouble, and {} says which",
        silence ? fmt::format("was last in order {}s ago", silence->count() / 1000)
                : "has never been in touch with its server",
        (arguments.workspace_folder() / "site.log").string()));
  fmt::print("ok\n");
}

struct ListArguments {
  std::filesystem::path kit;
  bool json = false;
  std::string name;
};

/// Adds those that dial `via`, each with those below it.
void add_rows(std::vector<Row>& rows, Json& unlisted, const std::string& via, std::size_t depth) {
  for (Json& entry : unlisted) {
    if (entry.is_null() || entry["via"] != via) continue;
    const Json site = std::exchange(entry, nullptr);
    std::vector<std::string> plugins;
    std::ranges::transform(site["plugins"], std::back_inserter(plugins), describe_plugin);
    rows.push_back({std::string(2 * depth, ' ') + site["name"].get<std::string>(), site["org"], site["state"],
                    site["last_heard_s"].dump() + "s ago",
                    site["load"].is_number() ? fmt::format("{:.2f}", site["load"].get<double>()) : "-",
                    fmt::format("{:.1f} GB", site["free_memory_bytes"].get<double>() / 1e9),
                    list_names(site["devices"]), site["version"],
                    site["role"] == "edge" ? "(edge)" : list_names(site["jobs"]), list_names(plugins)});
    if (site["role"] == "edge") add_rows(rows, unlisted, site["name"], depth + 1);
  }
}

void list_sites(const ListArguments& arguments) {
  Json sites = Admin(arguments.kit).call(route::sites);
  if (arguments.json) return print_json(sites);
  std::vector<std::string> troubles;
  for (const Json& site : sites)
    if (!site["trouble"].get<std::string>().empty())
      troubles.push_back(fmt::format("at {}, {}", site["name"].get<std::string>(), site["trouble"].get<std::string>()));
  std::vector<Row> rows{{"NAME", "ORG", "STATE", "HEARD", "LOAD", "FREE", "DEVICES", "VERSION", "JOBS"}};
  if (std::ranges::any_of(sites, [](const Json& site) { return !site["plugins"].empty(); }))
    rows[0].emplace_back("PLUGINS");
  add_rows(rows, sites, "", 0);
  // Those whose edge has not connected since the server started.
  for (const Json& site : sites)
    if (!site.is_null()) add_rows(rows, sites, site["via"].get<std::string>(), 0);
  print_table(rows);
  for (const std::string& sentence : troubles) fmt::print(stderr, "warning: {}\n", printable(sentence));
}

void switch_site(const ListArguments& arguments, std::string_view route) {
  const Json site = Admin(arguments.kit).call(route, Admin::about_participant(arguments.name)).at(0);
  if (arguments.json) return print_json(site);
  fmt::print("{} is {}\n", arguments.name,
             site["state"] == "valid" ? "enabled" : printable(site["state"].get<std::string>()));
}
void disable(const ListArguments& arguments) { switch_site(arguments, route::disable); }
void enable(const ListArguments& arguments) { switch_site(arguments, route::enable); }

}  // namespace

void add_site(CLI::App& app) {
  CLI::App& site = add_group(app, "site", "Run or check a site, and decide on its jobs; list, disable or enable sites");
  const auto [starting, started] = add_command(site, "start", "Take part in jobs until SIGTERM or Ctrl-C", start);
  started.add_to(starting, "site.yml");
  add_site_check(site);
  add_site_inspect(site);
  add_site_approval(site);
  add_site_audit(site);
  const auto [forgetting, forgotten] =
      add_command(site, "forget", "Remove the files, state and models of a job that has ended", forget);
  forgetting.add_option("id", forgotten.id, "The job's id")->required();
  forgotten.site.add_to(forgetting, "site.yml");
  const auto [probing, probed] =
      add_command(site, "health", "Fail unless the running site is in touch with its server", check_health);
  probed.add_to(probing, "site.yml");
  const auto [listing, listed] =
      add_command(site, "list", "List the sites that the server has ever heard from", list_sites);
  add_kit_option(listing, listed.kit);
  add_json_option(listing, listed.json);
  const std::array switches{add_command(site, "disable", "Refuse a site's requests until it is enabled", disable),
                            add_command(site, "enable", "Admit a disabled site again", enable)};
  for (const auto& [command, arguments] : switches) {
    command.add_option("name", arguments.name, "The site, or an edge")->required();
    add_kit_option(command, arguments.kit);
    add_json_option(command, arguments.json);
  }
}

}  // namespace muster::cli
