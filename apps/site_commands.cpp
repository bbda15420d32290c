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
};

void list(const ListArguments& arguments) {
  const Json sites = Admin(arguments.kit).call(route::sites);
  if (arguments.json) return fmt::print("{}\n", sites.dump(2));
  std::vector<Row> rows{{"NAME", "ORG", "STATE", "HEARD", "LOAD", "FREE", "DEVICES", "VERSION", "JOBS"}};
  for (const Json& site : sites)
    rows.push_back({site["name"], site["org"], site["state"], site["last_heard_s"].dump() + "s ago",
                    site["load"].is_number() ? fmt::format("{:.2f}", site["load"].get<double>()) : "-",
                    fmt::format("{:.1f} GB", site["free_memory"].get<double>() / 1e9), list_names(site["devices"]),
                    site["version"], list_names(site["jobs"])});
  print_table(rows);
}

}  // namespace

void add_site(CLI::App& app) {
  CLI::App& site = add_group(app, "site", "Run or check a site, or list the sites");
  const auto [starting, started] = add_command(site, "start", "Take part in jobs until SIGTERM or Ctrl-C", start);
  started.add_to(starting, "site.yml");
  add_site_check(site);
  const auto [listing, listed] =
      add_command(site, "list", "List the sites that the server has heard from since it started", list);
  add_kit_option(listing, listed.kit);
  add_json_option(listing, listed.json);
}

}  // namespace muster::cli
