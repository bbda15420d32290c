#include <nlohmann/json.hpp>

#include "broker/server_config.hpp"
#include "commands/commands.hpp"
#include "provisioning/project.hpp"
#include "schema/declarations.hpp"
#include "schema/json_schema.hpp"
#include "site/site_config.hpp"

namespace muster::cli {
namespace {

struct SchemaArguments {
  std::string file;
  std::vector<std::filesystem::path> plugins;
  bool list = false;
  bool json = false;
};

const std::map<std::string, std::function<void(OptionReader&)>>& settings_readers() {
  static const std::map<std::string, std::function<void(OptionReader&)>> readers{
      {"job", declare_job},
      {"site", SiteConfig::declare},
      {"server", [](OptionReader& reader) { ServerConfig::read(reader, "server.yml", Role::server); }},
      {"edge", [](OptionReader& reader) { ServerConfig::read(reader, "edge.yml", Role::edge); }},
      {"project", Project::read}};
  return readers;
}

void run_schema(const SchemaArguments& arguments) {
  Catalog catalog;
  CodePolicy{.plugins = arguments.plugins}.load_plugins(catalog);
  const std::vector<OptionRow> keys = declarations_of(settings_readers().at(arguments.file), catalog);
  const std::string name = arguments.file + ".yml";
  if (arguments.list && !arguments.json) {
    fmt::print("The keys of {}\n", name);
    return print_declarations(keys);
  }
  fmt::print("{}\n", (arguments.list ? declarations_as_json(keys) : json_schema(name, keys, catalog)).dump(2));
}

}  // namespace

void add_schema(CLI::App& app) {
  const auto [command, arguments] = add_command(
      app, "schema", "Print the JSON Schema of job.yml or another settings file, for an editor", run_schema);
  command.add_option("file", arguments.file, "Which file")->required()->check(CLI::IsMember(settings_readers()));
  command.add_flag("--list", arguments.list, "List the file's keys with their defaults, in place of the schema");
  add_plugins_option(command, arguments.plugins);
  add_json_option(command, arguments.json);
}

}  // namespace muster::cli
