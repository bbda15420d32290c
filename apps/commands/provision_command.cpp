#include <fmt/format.h>

#include <muster/text.hpp>

#include "commands/commands.hpp"
#include "provisioning/provision.hpp"
#include "terminal/table.hpp"

namespace muster::cli {
namespace {

struct ProvisionArguments {
  std::filesystem::path project;
  std::filesystem::path out;
};

void run_provision(const ProvisionArguments& arguments) {
  const Project project = Project::load(arguments.project);
  const auto [added, revoked, new_authority, revocations] = provision(project, arguments.out);
  if (new_authority)
    fmt::print(stderr, "Made a new certificate authority. Kits from any other folder do not work with these.\n");
  if (!revoked.empty())
    fmt::print(stderr, "Revoked, since the project no longer has them as they were: {}.\n", list_names(revoked, 100));
  if (!revocations.empty()) {
    const auto admin = std::ranges::find(project.clients, Role::project_admin, &Identity::role);
    const std::string& courier = admin != project.clients.end() ? admin->name : project.servers.front().name;
    fmt::print(stderr,
               "Whoever is revoked keeps their access until the server hears of it. If it has not, run:\n  muster cert "
               "deliver {} --kit {}\n",
               shell_word(revocations), shell_word(arguments.out / courier));
  }
  for (const std::string& name : added) fmt::print("{}\n", (arguments.out / name).string());
  if (added.empty())
    fmt::print(stderr, "every participant has its kit already\n");
  else
    fmt::print(stderr, "Give each participant its own kit, and keep {} to yourself: it can make more.\n",
               (arguments.out / "ca").string());
}

}  // namespace

void add_provision(CLI::App& app) {
  const auto [command, arguments] =
      add_command(app, "provision", "Make a certificate authority, and a kit for each participant", run_provision);
  command.add_option("project", arguments.project, "project.yml")->required()->type_name("FILE");
  command.add_option("--out", arguments.out, "The folder for the kits")->required()->type_name("DIR");
}

}  // namespace muster::cli
