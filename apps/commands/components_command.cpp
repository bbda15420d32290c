#include <nlohmann/json.hpp>

#include <muster/text.hpp>

#include "commands/commands.hpp"
#include "core/plugins/code_policy.hpp"
#include "schema/declarations.hpp"
#include "terminal/table.hpp"

namespace muster::cli {
namespace {

struct ComponentsArguments {
  std::string type;
  std::vector<std::filesystem::path> plugins;
  bool json = false;
};

void print_types_as_json(const std::vector<const ComponentType*>& types, Catalog& catalog) {
  auto list = nlohmann::json::array();
  for (const ComponentType* type : types) {
    const auto options = declarations_as_json(declarations_of(*type, catalog));
    list.push_back(
        {{"type", type->name}, {"kind", to_string(type->kind)}, {"summary", type->summary}, {"options", options}});
  }
  fmt::print("{}\n", list.dump(2));
}

void print_options(const ComponentType& type, Catalog& catalog) {
  fmt::print("{} ({}): {}\n", printable(type.name), to_string(type.kind), printable(type.summary));
  print_declarations(declarations_of(type, catalog));
}

void run_components(const ComponentsArguments& arguments) {
  Catalog catalog;
  CodePolicy{.plugins = arguments.plugins}.load_plugins(catalog);
  std::vector<const ComponentType*> types = catalog.all();
  const auto named = [&](const ComponentType* type) { return type->name == arguments.type; };
  const bool one = std::ranges::any_of(types, named);
  std::erase_if(types, [&](const ComponentType* type) {
    return one ? !named(type) : !to_string(type->kind).starts_with(arguments.type);
  });
  if (types.empty())
    throw InputError(fmt::format("unknown component \"{}\"{}", arguments.type,
                                 suggest(arguments.type, catalog.names(ComponentKind::shared))));

  if (arguments.json) return print_types_as_json(types, catalog);
  std::vector<Row> rows{{"TYPE", "KIND", "SUMMARY"}};
  for (const ComponentType* type : types) {
    if (one) print_options(*type, catalog);
    rows.push_back({type->name, std::string(to_string(type->kind)), type->summary});
  }
  if (!one) print_table(rows);
}

}  // namespace

void add_components(CLI::App& app) {
  const auto [command, arguments] =
      add_command(app, "components", "List the components, or show one's options", run_components);
  command.add_option("type", arguments.type, "A type such as fedavg, or a kind such as filter");
  add_plugins_option(command, arguments.plugins);
  add_json_option(command, arguments.json);
}

}  // namespace muster::cli
