#include "commands.hpp"
#include "edge/edge.hpp"
#include "stop_signal.hpp"

namespace muster::cli {
namespace {

struct Arguments : StartArguments {
  std::string listen;

  void add_all_to(CLI::App& command, const std::string& config_name) {
    add_to(command, config_name);
    command.add_option("--listen", listen, "Listen here, rather than where the kit says")->type_name("HOST:PORT");
  }

  ServerSetup setup(Role role, const std::string& holder) const {
    const Kit loaded = Kit::load(kit);
    loaded.require(loaded.identity.role == role, holder);
    const std::filesystem::path file = config_file(fmt::format("{}.yml", to_string(role)));
    return {.kit = loaded,
            .workspace = workspace_folder(),
            .config = file.empty() ? ServerConfig() : ServerConfig::load(file)};
  }

  Listener listener(const Kit& own) const {
    if (listen.empty()) return default_listener(own);
    const Endpoint endpoint = Endpoint::parse(listen);
    return {{endpoint.host}, endpoint.port};
  }
};

void start_server(const Arguments& arguments) {
  const StopSignal stop;
  const ServerSetup setup = arguments.setup(Role::server, "a server's");
  const Server server(setup, arguments.listener(setup.kit));
  stop.wait();
}

void start_edge(const Arguments& arguments) {
  const StopSignal stop;
  const ServerSetup setup = arguments.setup(Role::edge, "an edge's");
  run_edge(setup, arguments.listener(setup.kit), stop.token());
}

}  // namespace

void add_server(CLI::App& app) {
  const auto [serving, served] =
      add_command(add_group(app, "server", "Run the server"), "start", "Serve until SIGTERM or Ctrl-C", start_server);
  served.add_all_to(serving, "server.yml");
  const auto [relaying, relayed] = add_command(add_group(app, "edge", "Run an edge"), "start",
                                               "Serve the sites below until SIGTERM or Ctrl-C", start_edge);
  relayed.add_all_to(relaying, "edge.yml");
}

}  // namespace muster::cli
