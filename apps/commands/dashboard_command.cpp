#include "commands/commands.hpp"
#include "dashboard/admin_page.hpp"
#include "dashboard/site_page.hpp"
#include "terminal/stop_signal.hpp"

namespace muster::cli {
namespace {

struct DashboardArguments {
  StartArguments own;
  std::filesystem::path result;
  std::uint16_t port = 0;
};

std::unique_ptr<PageApi> page_for(const DashboardArguments& arguments) {
  const StartArguments& own = arguments.own;
  if (!arguments.result.empty()) return admin_page(folder_source(arguments.result));
  if (own.kit.empty())
    throw InputError("give your kit with --kit DIR or MUSTER_KIT, or a result folder with --result DIR");
  if (Kit::load(own.kit).identity.role != Role::site) return admin_page(live_source(own.kit));
  return site_page({own.kit, own.workspace_folder(), own.config_file("site.yml")});
}

void run_dashboard(const DashboardArguments& arguments) {
  const StopSignal stop;
  const Dashboard dashboard(page_for(arguments), arguments.port);
  fmt::print("{}\n", dashboard.url());
  stop.wait();
}

}  // namespace

void add_dashboard(CLI::App& app) {
  const auto [command, arguments] = add_command(
      app, "dashboard", "Show the federation, a result folder or a site's own page in a browser", run_dashboard);
  arguments.own.add_to(command, "site.yml");
  command.get_option("--kit")->required(false);
  command.add_option("--result", arguments.result, "Show this result folder, with no server")->type_name("DIR");
  command.add_option("--port", arguments.port, "The port on loopback (default: a free one)")->type_name("N");
}

}  // namespace muster::cli
