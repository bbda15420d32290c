#include <nlohmann/json.hpp>

#include <muster/text.hpp>

#include "commands/commands.hpp"
#include "core/base/log.hpp"
#include "core/plugins/code_policy.hpp"
#include "terminal/table.hpp"

namespace muster::cli {
namespace {

struct ComponentsArguments {
  std::string type;
  std::vector<std::filesystem::path> plugins;
  bool json = false;
};

/// Runs the constructor on an entry that gives nothing, and returns what it asked for.
std::vector<OptionRow> options_of(const ComponentType& type, Catalog& catalog) {
  Setting nothing;
  OptionSource source{.catalog = &catalog, .describing = true};
  OptionReader reader(nothing, type.name, source);
  try {
    type.make(reader);
  } catch (const std::exception& error) {
    // It has balked at a placeholder. What it declared until then is still worth showing.
    Log(type.name).write(LogLevel::debug, error.what());
  }
  return reader.rows();
}

void print_types_as_json(const std::vector<const ComponentType*>& types, Catalog& catalog) {
  auto list = nlohmann::json::array();
  for (const ComponentType* type : types) {
    auto options = nlohmann::json::array();
    for (const OptionRow& row : options_of(*type, catalog))
      options.push_back({{"name", row.name}, {"type", row.value}, {"default", row.fallback}, {"help", row.help}});
    list.push_back(
        {{"type", type->name}, {"kind", to_string(type->kind)}, {"summary", type->summary}, {"options", options}});
  }
  fmt::print("{}\n", list.dump(2));
}

void print_options(const ComponentType& type, Catalog& catalog) {
  fmt::print("{} ({}): {}\n", printable(type.name), to_string(type.kind), printable(type.summary));
  for (const OptionRow& row : options_of(type, catalog)) {
    const std::string fallback =
        row.fallback.empty() ? "" : (row.fallback == "required" ? "; " : "; default ") + row.fallback;
    fmt::print("\n  {}: {}\n      {}\n", printable(row.name), printable(row.value + fallback), printable(row.help));
  }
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
