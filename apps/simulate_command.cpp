// A simulation is a real federation in miniature: the same server and agents in this process, on loopback, with
// throw-away certificates. Each agent's one worker hosts many sites.

#include <charconv>
#include <future>
#include <ranges>

#include "commands.hpp"
#include "job_progress.hpp"
#include "provisioning/provision.hpp"
#include "server/server.hpp"
#include "site/agent.hpp"
#include "site/site_config.hpp"
#include "stop_signal.hpp"
#include "wire/routes.hpp"

namespace muster::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t max_sites = 100'000;

struct Arguments {
  fs::path job;
  std::string sites;
  fs::path out;
  std::vector<std::string> overrides;
  std::vector<fs::path> plugins;
  std::size_t workers = std::max(std::thread::hardware_concurrency(), 1U);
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

/// Runs an agent on a thread, until destroyed.
class LocalAgent {
 public:
  explicit LocalAgent(AgentSetup setup) {
    std::packaged_task<void(std::stop_token)> task(
        [setup = std::move(setup)](const std::stop_token& stop) { run_agent(setup, stop); });
    ended_ = task.get_future();
    thread_ = std::jthread(std::move(task));
  }
  void stop() { thread_.request_stop(); }
  /// Throws what the agent threw, if it has.
  void check() {
    if (ended_.wait_for(Duration(0)) == std::future_status::ready) ended_.get();
  }

 private:
  std::future<void> ended_;
  std::jthread thread_;
};

void run(const Arguments& arguments) {
  bypass_proxy();
  const StopSignal stop;
  require_empty_folder(arguments.out);
  const LocalJob job(arguments.job, arguments.overrides, arguments.plugins);
  std::vector<HostedSite> sites = find_sites(arguments.sites);
  std::erase_if(sites, [&](const HostedSite& site) { return !job.spec.sites.allows(site.name); });
  const auto names = std::views::transform(sites, &HostedSite::name);
  if (const std::string shortfall = job.spec.sites.shortfall({names.begin(), names.end()}); !shortfall.empty())
    throw InputError(fmt::format("with --sites {}, the job would wait for ever for {}", arguments.sites, shortfall));

  const TemporaryFolder scratch;
  Listener listener({"127.0.0.1"}, 0);
  Project project{.name = "simulation",
                  .servers = {{"server", {"127.0.0.1"}, listener.port()}},
                  .clients = {{.name = "admin", .role = Role::project_admin}}};
  ServerSetup setup{.workspace = scratch.path() / "server-workspace",
                    .config = {.code = {.plugins = arguments.plugins, .job_code = {"allow"}}},
                    .quiet = true};
  std::map<std::string, std::vector<HostedSite>> hosts;
  for (std::size_t i = 0; i < sites.size(); ++i) {
    const std::string host = fmt::format("worker-{}", (i % arguments.workers) + 1);
    if (i < arguments.workers) project.clients.push_back({.name = host});
    setup.delegations[host].push_back(sites[i].name);
    hosts[host].push_back(sites[i]);
  }
  provision(project, scratch.path());
  setup.kit = Kit::load(scratch.path() / "server");
  const Server server(std::move(setup), std::move(listener));
  std::vector<LocalAgent> agents;
  agents.reserve(hosts.size());
  for (auto& [host, hosted] : hosts)
    agents.emplace_back(AgentSetup{.kit = Kit::load(scratch.path() / host),
                                   .workspace = scratch.path() / host / "workspace",
                                   .sites = std::move(hosted),
                                   .worker_command = worker_command(),
                                   .simulated = true,
                                   .plugins = arguments.plugins});
  const auto check = [&] { std::ranges::for_each(agents, &LocalAgent::check); };

  // Were the job to start as soon as its minimum is met, its first round would depend on a race.
  Admin admin(scratch.path() / "admin");
  while (admin.call(route::sites).size() < sites.size() && !AbortSignal(stop.token()).wait_for(Duration(2))) check();
  const std::string id = admin.submit(job)["id"];
  Json status;
  try {
    status = follow_job(admin, id, {.rounds = stdout, .stop = stop.token(), .check = check});
  } catch (const Error&) {
    if (!stop.token().stop_requested()) throw;
    status = admin.call(route::abort, Admin::about(id));
  }
  admin.download(id, arguments.out);
  std::ranges::for_each(agents, &LocalAgent::stop);
  fmt::print(stderr, "The result is in {}\n", arguments.out.string());
  require_completed(status);
}

}  // namespace

void add_simulate(CLI::App& app) {
  const auto [command, arguments] =
      add_command(app, "simulate", "Run a job folder on this machine, with no provisioning", run);
  command.add_option("job", arguments.job, "The folder that holds job.yml")->required()->type_name("DIR");
  command.add_option("--sites", arguments.sites, "How many sites, or a folder with NAME/site.yml for each")
      ->required()
      ->type_name("COUNT|DIR");
  command.add_option("--out", arguments.out, "The result folder")->required()->type_name("DIR");
  add_set_option(command, arguments.overrides);
  add_plugins_option(command, arguments.plugins);
  command.add_option("--workers", arguments.workers, "How many processes the sites share (default: one for each core)")
      ->check(CLI::Range(1, 1024));
}

}  // namespace muster::cli
