#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include <CLI/CLI.hpp>

namespace muster {
struct ClusterAddress;
}

namespace muster::cli {

// Each adds commands to the program, or to one of its groups. A command fails by throwing.
void add_aggregate(CLI::App& app);
void add_backup_commands(CLI::App& server);
void add_cert(CLI::App& app);
void add_completion(CLI::App& app);
void add_components(CLI::App& app);
void add_dashboard(CLI::App& app);
void add_data(CLI::App& app);
void add_demo(CLI::App& app);
void add_job_check(CLI::App& job);
void add_job_commands(CLI::App& job);
void add_job_debug(CLI::App& job);
void add_job_list(CLI::App& job);
void add_job_new(CLI::App& job);
void add_plugin(CLI::App& app);
void add_predict(CLI::App& app);
void add_provision(CLI::App& app);
void add_report(CLI::App& app);
void add_schema(CLI::App& app);
void add_server(CLI::App& app);
void add_simulate(CLI::App& app);
void add_site(CLI::App& app);
void add_site_approval(CLI::App& site);
void add_site_audit(CLI::App& site);
void add_site_check(CLI::App& site);
void add_site_inspect(CLI::App& site);
void add_sweep(CLI::App& app);

inline CLI::App& add_group(CLI::App& app, const std::string& name, const std::string& help) {
  return *app.add_subcommand(name, help)->require_subcommand(1);
}

/// Adds a command whose flags fill the Arguments that this returns, and which then calls `run` with them.
template <class Arguments>
std::pair<CLI::App&, Arguments&> add_command(CLI::App& parent, const std::string& name, const std::string& help,
                                             void (*run)(const Arguments&)) {
  const auto arguments = std::make_shared<Arguments>();
  return {*parent.add_subcommand(name, help)->callback([arguments, run] { run(*arguments); }), *arguments};
}

inline void add_kit_option(CLI::App& command, std::filesystem::path& kit) {
  command.add_option("--kit", kit, "Your kit, from `muster provision`")
      ->envname("MUSTER_KIT")
      ->type_name("DIR")
      ->required();
}

inline void add_json_option(CLI::App& command, bool& json) { command.add_flag("--json", json, "Print JSON"); }

inline void add_overwrite_option(CLI::App& command, bool& overwrite) {
  command.add_flag("--overwrite", overwrite, "Replace what is there, even if this command did not write it");
}

inline void add_set_option(CLI::App& command, std::vector<std::string>& overrides) {
  command
      .add_option_function<std::string>(
          "--set", [&overrides](const std::string& assignment) { overrides.push_back(assignment); },
          "Change job.yml, as in server.controllers.0.rounds=20; may be repeated")
      ->trigger_on_parse()
      ->type_name("PATH=VALUE");
}

inline void add_plugins_option(CLI::App& command, std::vector<std::filesystem::path>& plugins) {
  command.add_option("--plugins", plugins, "A plugin, or a folder of them, to load; may be repeated")
      ->allow_extra_args(false)
      ->type_name("PATH");
}

/// A job's folder, with --set and --plugins.
void add_job_folder_options(CLI::App& command, auto& arguments) {
  command.add_option("folder", arguments.folder, "The folder that holds job.yml")->required()->type_name("DIR");
  add_set_option(command, arguments.overrides);
  add_plugins_option(command, arguments.plugins);
}

/// --store, which it returns, and --blobs.
CLI::Option* add_cluster_options(CLI::App& command, ClusterAddress& cluster);

/// The flags of a command that acts as a server, an edge or a site.
struct StartArguments {
  std::filesystem::path kit;
  std::filesystem::path workspace;
  std::filesystem::path config;

  void add_to(CLI::App& command, const std::string& config_name) {
    add_kit_option(command, kit);
    command.add_option("--workspace", workspace, "Where jobs are kept (default: KIT/workspace)")->type_name("DIR");
    command.add_option("--config", config, "The settings (default: KIT/" + config_name + ", if there is one)")
        ->type_name("FILE");
  }
  std::filesystem::path workspace_folder() const {
    return std::filesystem::absolute(workspace.empty() ? kit / "workspace" : workspace);
  }
  /// Empty if there is none.
  std::filesystem::path config_file(const std::string& config_name) const {
    if (!config.empty()) return config;
    return std::filesystem::exists(kit / config_name) ? kit / config_name : "";
  }
};

/// For a command that runs a whole federation on this machine. Call it before any thread starts.
void bypass_proxy();

/// This program's own file, as it was when the process started.
const std::string& program_path();
inline std::vector<std::string> worker_command() { return {program_path(), "worker"}; }

}  // namespace muster::cli
