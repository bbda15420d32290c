#include <csignal>

#include <unistd.h>

#include <muster/text.hpp>

#include "admin.hpp"
#include "commands/commands.hpp"
#include "core/plugins/crash_report.hpp"
#include "edge/edge.hpp"
#include "server/server.hpp"
#include "terminal/stop_signal.hpp"
#include "terminal/table.hpp"
#include "wire/routes.hpp"

namespace muster::cli {
namespace {

struct ServerArguments : StartArguments {
  std::string listen;
  ClusterAddress cluster;

  void add_all_to(CLI::App& command, const std::string& config_name) {
    add_to(command, config_name);
    command.add_option("--listen", listen, "Listen here, rather than where the kit says")->type_name("HOST:PORT");
  }

  ServiceSetup setup(Role role, const std::string& holder) const {
    const Kit loaded = Kit::load(kit);
    loaded.require(loaded.identity.role == role, holder);
    const std::filesystem::path file = config_file(fmt::format("{}.yml", to_string(role)));
    const ServerConfig settings = file.empty() ? ServerConfig() : ServerConfig::load(file, role);
    use_log_format(settings.log_format);
    return {.kit = loaded, .workspace = workspace_folder(), .config = settings};
  }

  Listener listener(const Kit& own) const {
    if (listen.empty()) return default_listener(own);
    const Endpoint endpoint = Endpoint::parse(listen);
    return {{endpoint.host}, endpoint.port};
  }
};

void start_server(const ServerArguments& arguments) {
  ServerSetup setup{arguments.setup(Role::server, "a server's")};
  report_crashes(setup.kit.identity.name, setup.workspace / "server.log");
  const StopSignal stop(setup.kit.identity.name, setup.workspace / "server.log");
  if (!arguments.cluster.url.empty())
    setup.cluster = {arguments.cluster.url, std::filesystem::absolute(arguments.cluster.blobs)};
  setup.on_drained = [] { kill(getpid(), SIGTERM); };
  const Server server(setup, arguments.listener(setup.kit));
  stop.wait();
}

void start_edge(const ServerArguments& arguments) {
  const ServiceSetup setup = arguments.setup(Role::edge, "an edge's");
  const StopSignal stop(setup.kit.identity.name, setup.workspace / "edge.log");
  run_edge(setup, arguments.listener(setup.kit), stop.token());
}

struct AdminArguments {
  std::filesystem::path kit;
  bool json = false;
  std::string name;
};

void print_servers(const Json& servers, bool json) {
  if (json) return print_json(servers);
  std::vector<Row> rows{{"NAME", "ROLE", "STATE", "SITES", "HEARD", "ADDRESS", "VERSION"}};
  for (const Json& server : servers)
    rows.push_back({server["name"], server["role"], server["state"], server["sites"].dump(),
                    server["last_heard_s"].dump() + "s ago", server["address"], server["version"]});
  print_table(rows);
}

void list_servers(const AdminArguments& arguments) {
  print_servers(Admin(arguments.kit).call(route::servers), arguments.json);
}

void drain(const AdminArguments& arguments) {
  Admin admin(arguments.kit);
  const auto draining = [&](const Json& server) {
    return server["name"] == arguments.name && server["state"] == "draining";
  };
  Json servers = admin.call(route::drain, Admin::about_participant(arguments.name));
  fmt::print(stderr, "{} stops when the open rounds have ended\n", arguments.name);
  for (; std::ranges::any_of(servers, draining); servers = admin.call(route::servers))
    std::this_thread::sleep_for(Duration(100));
  print_servers(servers, arguments.json);
}

void migrate(const ServerArguments& arguments) {
  const std::size_t jobs = ClusterStore(arguments.cluster, "").import_workspace(arguments.workspace);
  fmt::print("copied {}; start the servers with this --store and --blobs\n", plural(jobs, "job"));
}

}  // namespace

CLI::Option* add_cluster_options(CLI::App& command, ClusterAddress& cluster) {
  CLI::Option* store =
      command.add_option("--store", cluster.url, "The PostgreSQL database of a cluster")->type_name("URL");
  return store->needs(command.add_option("--blobs", cluster.blobs, "The folder that its servers share")
                          ->type_name("DIR")
                          ->needs(store));
}

void add_server(CLI::App& app) {
  CLI::App& server = add_group(app, "server", "Run, back up or restore a server; list, drain or migrate servers");
  const auto [serving, served] = add_command(server, "start", "Serve until SIGTERM or Ctrl-C", start_server);
  served.add_all_to(serving, "server.yml");
  add_cluster_options(serving, served.cluster);
  const std::array commands{
      add_command(server, "list", "List the servers, with their roles, sites and health", list_servers),
      add_command(server, "drain", "Stop a server of a cluster at a round's boundary", drain)};
  for (const auto& [command, arguments] : commands) {
    add_kit_option(command, arguments.kit);
    add_json_option(command, arguments.json);
  }
  commands[1].first.add_option("name", commands[1].second.name, "The server")->required();
  const auto [migrating, migrated] =
      add_command(server, "migrate", "Copy a stopped server's workspace into a cluster", migrate);
  migrating.add_option("--workspace", migrated.workspace, "The workspace")->type_name("DIR")->required();
  add_cluster_options(migrating, migrated.cluster)->required();

  add_backup_commands(server);

  const auto [relaying, relayed] = add_command(add_group(app, "edge", "Run an edge"), "start",
                                               "Serve the sites below until SIGTERM or Ctrl-C", start_edge);
  relayed.add_all_to(relaying, "edge.yml");
}

}  // namespace muster::cli
