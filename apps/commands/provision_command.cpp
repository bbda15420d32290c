#include <fmt/format.h>

#include "commands/commands.hpp"
#include "provisioning/provision.hpp"

namespace muster::cli {
namespace {

struct ProvisionArguments {
  std::filesystem::path project;
  std::filesystem::path out;
};

void run_provision(const ProvisionArguments& arguments) {
  const std::vector<std::string> added = provision(Project::load(arguments.project), arguments.out);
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
