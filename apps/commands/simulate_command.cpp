// The two commands that run a job on this machine: `simulate`, and `job debug`.

#include <charconv>

#include <muster/text.hpp>

#include "commands/commands.hpp"
#include "replay.hpp"
#include "simulation.hpp"
#include "site/site_config.hpp"
#include "terminal/job_progress.hpp"
#include "terminal/json_output.hpp"

namespace muster::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t max_sites = 100'000;

struct SimulateArguments : Simulation {
  std::string given_sites;
  fs::path replay;
  bool json = false;
};

struct DebugArguments : Simulation {
  fs::path site;
  std::string name;
};

/// In order of name.
std::vector<HostedSite> find_sites(const std::string& given) {
  std::vector<HostedSite> sites;
  if (std::size_t count = 0;
      std::from_chars(given.data(), given.data() + given.size(), count).ptr == given.data() + given.size()) {
    if (count < 1 || count > max_sites) throw InputError(fmt::format("--sites must be from 1 to {}", max_sites));
    while (sites.size() < count) sites.push_back({fmt::format("site-{}", sites.size() + 1)});
  } else if (fs::is_directory(given)) {
    for (const auto& entry : fs::directory_iterator(given)) {
      const std::string name = entry.path().filename();
      if (!entry.is_directory() || name.starts_with('.')) continue;
      if (!valid_name(name))
        throw InputError(fmt::format("{}: a site's name can have only letters, digits and the signs - _ . @",
                                     entry.path().string()));
      SiteConfig::load(sites.emplace_back(name, entry.path() / "site.yml").config);
    }
  }
  if (sites.empty())
    throw InputError(fmt::format(
        "--sites must be a count, or a folder with NAME/site.yml for each site, and \"{}\" is neither", given));
  std::ranges::sort(sites, {}, &HostedSite::name);
  return sites;
}

void run_simulate(const SimulateArguments& arguments) {
  Simulation simulation = arguments;  // NOLINT(cppcoreguidelines-slicing)
  simulation.sites = find_sites(arguments.given_sites);
  simulation.sites_flag = "--sites " + arguments.given_sites;
  if (!arguments.replay.empty())
    std::ranges::copy(
        recorded_arrivals(arguments.replay, load_job(arguments.job, arguments.overrides, arguments.job / "job.yml")),
        std::back_inserter(simulation.overrides));
  if (arguments.json) simulation.rounds = stderr;
  const Json status = simulate(simulation);
  if (!arguments.replay.empty() && status["state"] == "completed")
    fmt::print(stderr, "{}\n", compare_with_original(arguments.out, arguments.replay));
  if (!arguments.json) return require_completed(status);
  std::string failure;
  try {
    require_completed(status);
  } catch (const Error& error) {
    failure = error.what();
  }
  print_json_and_fail(Json::parse(read_text(arguments.out / "summary.json", -1)), failure);
}

/// Takes out of a job what needs more sites than one, or would not wait at a breakpoint.
std::vector<std::string> changes_for_one_site(const JobSpec& job) {
  std::vector<std::string> changes{"sites={min: 1}"};
  for (std::size_t place = 0; place < job.server.actors.size(); ++place) {
    Setting entry = *job.server.actors[place].setting;
    entry.items.remove_if([](const Setting& option) {
      return matches_any(
          {"cohort", "quorum", "min_responses", "aggregator", "attack", "edge", "edge_rounds", "*_timeout", "*_window",
           "on_failed_round", "max_failed_rounds", "secure_aggregation", "replay"},
          option.key);
    });
    if (entry.find("buffer") != nullptr) entry.put("buffer", Setting::scalar("1"));
    // A script's own bug is shown once.
    if (job.server.actors[place].setting->find("max_failed_rounds") != nullptr)
      entry.put("max_failed_rounds", Setting::scalar("1"));
    changes.push_back(fmt::format("server.controllers.{}={}", place, to_yaml(entry)));
  }
  return changes;
}

void run_debug(const DebugArguments& arguments) {
  SiteConfig::load(arguments.site);
  const LocalJob job(arguments.job, arguments.overrides, arguments.plugins);
  std::string name = arguments.name;
  if (const std::string folder = absolute(arguments.site).lexically_normal().parent_path().filename(); name.empty())
    name = valid_name(folder) ? folder : "site-1";
  if (!valid_name(name)) throw InputError("--name can have only letters, digits and the signs - _ . @");

  Simulation simulation = arguments;  // NOLINT(cppcoreguidelines-slicing)
  simulation.sites = {{name, arguments.site}};
  simulation.sites_flag = "one site";
  simulation.workers = 0;
  simulation.foreground = true;
  std::ranges::copy(changes_for_one_site(job.spec), std::back_inserter(simulation.overrides));
  if (job.spec.model && job.spec.model->setting->find("from_site") != nullptr)
    simulation.overrides.push_back("model.from_site=" + Json(name).dump());

  for (const SiteName& named : job.check.site_names)
    if (named.name != name && valid_name(named.name)) simulation.absent_sites.push_back(named.name);
  require_completed(simulate(simulation));
}

void add_shared_options(CLI::App& command, Simulation& arguments) {
  command.add_option("job", arguments.job, "The folder that holds job.yml")->required()->type_name("DIR");
  command
      .add_option("--python", arguments.python,
                  "The interpreter for scripts, in place of each site's own and the server's")
      ->type_name("PATH");
  command
      .add_option("--keep", arguments.keep, "Keeps the workspaces here, with the sites' logs and what scripts saved")
      ->type_name("DIR");
  add_overwrite_option(command, arguments.overwrite);
  add_set_option(command, arguments.overrides);
  add_plugins_option(command, arguments.plugins);
}

}  // namespace

void add_simulate(CLI::App& app) {
  const auto [command, arguments] =
      add_command(app, "simulate", "Run a job folder on this machine, with no provisioning", run_simulate);
  add_shared_options(command, arguments);
  command.add_option("--sites", arguments.given_sites, "How many sites, or a folder with NAME/site.yml for each")
      ->required()
      ->type_name("COUNT|DIR");
  command.add_option("--out", arguments.out, "The result folder")->required()->type_name("DIR");
  command
      .add_option("--replay", arguments.replay,
                  "A result folder of this job, whose asynchronous updates then arrive in the same order")
      ->type_name("DIR");
  command.add_option("--edges", arguments.edges, "Puts the sites, in order of name, below this many edges")
      ->check(CLI::Range(0, 100))
      ->type_name("COUNT");
  command
      .add_option("--min-count", arguments.min_count,
                  "The fewest rows that a figure may come from, at every site (default: each site's own, or 5)")
      ->check(CLI::Range(1, 1'000'000'000))
      ->type_name("COUNT");
  add_json_option(command, arguments.json);
  command
      .add_option(
          "--workers", arguments.workers,
          "How many processes the sites share (default: one for each core); 0 runs them in this one, for a debugger")
      ->check(CLI::Range(0, 1024));
}

void add_job_debug(CLI::App& job) {
  const auto [command, arguments] =
      add_command(job, "debug", "Run a job at one site, with its script on this terminal", run_debug);
  add_shared_options(command, arguments);
  command.add_option("--site", arguments.site, "The site's site.yml")->required()->type_name("FILE");
  command.add_option("--name", arguments.name, "The site's name (default: that of the file's folder)");
  command.add_option("--out", arguments.out, "A result folder, if you want one")->type_name("DIR");
}

}  // namespace muster::cli
