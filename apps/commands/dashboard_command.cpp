#include "commands/commands.hpp"
#include "dashboard/dashboard.hpp"
#include "terminal/stop_signal.hpp"

namespace muster::cli {
namespace {

struct DashboardArguments {
  std::filesystem::path kit;
  std::filesystem::path result;
  std::uint16_t port = 0;
};

void run_dashboard(const DashboardArguments& arguments) {
  if (arguments.kit.empty() && arguments.result.empty())
    throw InputError("give your kit with --kit DIR or MUSTER_KIT, or a result folder with --result DIR");
  const StopSignal stop;
  const Dashboard dashboard(arguments.result.empty() ? live_source(arguments.kit) : folder_source(arguments.result),
                            arguments.port);
  fmt::print("{}\n", dashboard.url());
  stop.wait();
}

}  // namespace

void add_dashboard(CLI::App& app) {
  const auto [command, arguments] =
      add_command(app, "dashboard", "Show the federation, or a result folder, in a browser", run_dashboard);
  add_kit_option(command, arguments.kit);
  command.get_option("--kit")->required(false);
  command.add_option("--result", arguments.result, "Show this result folder, with no server")->type_name("DIR");
  command.add_option("--port", arguments.port, "The port on loopback (default: a free one)")->type_name("N");
}

}  // namespace muster::cli
