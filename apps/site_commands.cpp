#include <muster/text.hpp>

#include "admin.hpp"
#include "commands.hpp"
#include "site/agent.hpp"
#include "stop_signal.hpp"
#include "table.hpp"
#include "wire/routes.hpp"

namespace muster::cli {
namespace {

void start(const StartArguments& arguments) {
  const StopSignal stop;
  const Kit kit = Kit::load(arguments.kit);
  kit.require(kit.identity.role == Role::site, "a site's");
  run_agent({.kit = kit,
             .workspace = arguments.workspace_folder(),
             .sites = {{kit.identity.name, arguments.config_file("site.yml")}},
             .worker_command = worker_command()},
            stop.token());
}

struct ListArguments {
  std::filesystem::path kit;
  bool json = false;
  std::string name;
};

void list(const ListArguments& arguments) {
  const Json sites = Admin(arguments.kit).call(route::sites);
  if (arguments.json) return print_json(sites);
  std::vector<Row> rows{{"NAME", "ORG", "STATE", "HEARD", "LOAD", "FREE", "DEVICES", "VERSION", "JOBS"}};
  for (const Json& site : sites)
    rows.push_back({site["name"], site["org"], site["state"], site["last_heard_s"].dump() + "s ago",
                    site["load"].is_number() ? fmt::format("{:.2f}", site["load"].get<double>()) : "-",
                    fmt::format("{:.1f} GB", site["free_memory"].get<double>() / 1e9), list_names(site["devices"]),
                    site["version"], list_names(site["jobs"])});
  print_table(rows);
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
  CLI::App& site = add_group(app, "site", "Run or check a site; list, disable or enable sites");
  const auto [starting, started] = add_command(site, "start", "Take part in jobs until SIGTERM or Ctrl-C", start);
  started.add_to(starting, "site.yml");
  add_site_check(site);
  add_site_inspect(site);
  const auto [listing, listed] =
      add_command(site, "list", "List the sites that the server has heard from since it started", list);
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
