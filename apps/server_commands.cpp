#include "commands.hpp"
#include "server/server.hpp"
#include "stop_signal.hpp"

namespace muster::cli {
namespace {

struct Arguments : StartArguments {
  std::string listen;
};

Listener listener_at(const Endpoint& endpoint) { return {{endpoint.host}, endpoint.port}; }

void start(const Arguments& arguments) {
  const StopSignal stop;
  const Kit kit = Kit::load(arguments.kit);
  kit.require(kit.identity.role == Role::server, "a server's");
  const std::filesystem::path config = arguments.config_file("server.yml");
  ServerSetup setup{.kit = kit,
                    .workspace = arguments.workspace_folder(),
                    .config = config.empty() ? ServerConfig() : ServerConfig::load(config)};
  const Server server(std::move(setup), arguments.listen.empty() ? default_listener(kit)
                                                                 : listener_at(Endpoint::parse(arguments.listen)));
  stop.wait();
}

}  // namespace

void add_server(CLI::App& app) {
  const auto [command, arguments] =
      add_command(add_group(app, "server", "Run the server"), "start", "Serve until SIGTERM or Ctrl-C", start);
  arguments.add_to(command, "server.yml");
  command.add_option("--listen", arguments.listen, "Listen here, rather than where the kit says")
      ->type_name("HOST:PORT");
}

}  // namespace muster::cli
