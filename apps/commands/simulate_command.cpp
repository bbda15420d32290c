// A simulation is a real federation in miniature: the same server and agents in this process, on loopback, with
// throw-away certificates. Each agent's one worker hosts many sites.

#include <charconv>
#include <future>
#include <ranges>

#include <muster/parallel.hpp>

#include "commands/commands.hpp"
#include "core/plugins/crash_report.hpp"
#include "edge/edge.hpp"
#include "provisioning/provision.hpp"
#include "server/server.hpp"
#include "site/agent/agent.hpp"
#include "site/agent/site_result.hpp"
#include "site/site_config.hpp"
#include "terminal/job_progress.hpp"
#include "terminal/stop_signal.hpp"
#include "wire/routes.hpp"

namespace muster::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t max_sites = 100'000;

struct SimulateArguments {
  fs::path job;
  std::string sites;
  fs::path out;
  std::vector<std::string> overrides;
  std::vector<fs::path> plugins;
  std::size_t edges = 0;
  std::size_t min_count = 0;
  std::size_t workers = usable_cores();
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

/// The sites of each worker, which it adds to the project. The edges get equal runs of sites, in order of name with
/// shorter ones first, so that site-2 comes before site-10.
std::map<std::string, std::vector<HostedSite>> deal_out(std::vector<HostedSite> sites,
                                                        const SimulateArguments& arguments, Project& project) {
  if (arguments.edges > 0) std::ranges::stable_sort(sites, {}, [](const HostedSite& site) { return site.name.size(); });
  const std::size_t each = std::max<std::size_t>(arguments.workers / std::max<std::size_t>(arguments.edges, 1), 1);
  std::map<std::string, std::vector<HostedSite>> hosts;
  for (std::size_t i = 0; i < sites.size(); ++i) {
    const std::size_t edge = i * arguments.edges / sites.size();
    const std::string host = fmt::format("worker-{}", (edge * each) + (i % each) + 1);
    if (!hosts.contains(host))
      project.clients.push_back({.name = host, .via = arguments.edges > 0 ? project.edges[edge].name : ""});
    hosts[host].push_back(sites[i]);
  }
  return hosts;
}

/// Runs an agent or an edge on a thread, until destroyed.
class Local {
 public:
  explicit Local(std::packaged_task<void(std::stop_token)> task) {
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

/// With local layers, the models that were scored are the sites' own, and would end with their workspaces.
void keep_site_results(const std::string& job, const std::map<std::string, std::vector<HostedSite>>& hosts,
                       const fs::path& kits, const fs::path& out) {
  if (!fs::exists(out / "inference.json") ||
      !Json::parse(read_text(out / "inference.json")).value("local_layers", false))
    return;
  for (const auto& [host, hosted] : hosts) {
    Client client(Kit::load(kits / host));
    for (const HostedSite& site : hosted)
      fetch_site_result(client, job, site, kits / host / "workspace", out / "sites" / site.name);
  }
}

void run_simulate(const SimulateArguments& arguments) {
  bypass_proxy();
  report_crashes("simulation");
  const StopSignal stop;
  require_empty_folder(arguments.out);
  const LocalJob job(arguments.job, arguments.overrides, arguments.plugins);
  if (job.spec.earlier_weights)
    throw InputError(
        fmt::format("{}: a simulation has no earlier job to take weights from; download that job, and give its "
                    "model.safetensors as the model's \"weights\" or \"file\"",
                    job.spec.model->setting->find("weights")->where));
  std::vector<HostedSite> sites = find_sites(arguments.sites);
  std::vector<std::string> all_names;
  std::ranges::transform(sites, std::back_inserter(all_names), &HostedSite::name);
  std::erase_if(sites, [&](const HostedSite& site) { return !job.spec.sites.allows(site.name); });
  const auto names = std::views::transform(sites, &HostedSite::name);
  if (const std::string shortfall = job.spec.sites.at_start().shortfall({names.begin(), names.end()});
      !shortfall.empty())
    throw InputError(fmt::format("with --sites {}, the job would wait for ever for {}{}", arguments.sites, shortfall,
                                 job.spec.sites.never_seen(all_names)));

  if (arguments.edges > sites.size())
    throw InputError(fmt::format("--edges cannot be more than the {} sites", sites.size()));

  const TemporaryFolder scratch;
  Listener listener({"127.0.0.1"}, 0);
  Project project{.name = "simulation",
                  .servers = {{"server", {"127.0.0.1"}, listener.port()}},
                  .clients = {{.name = "admin", .role = Role::project_admin}}};
  ServerSetup setup{{.workspace = scratch.path() / "server-workspace",
                     .config = {.patient = false, .code = {.plugins = arguments.plugins, .job_code = {"allow"}}},
                     .quiet = true}};
  // A breakpoint stops the sites too, and they must not be taken for lost.
  if (arguments.workers == 0) setup.config.site_timeout = std::chrono::days(365);
  std::vector<Listener> edge_listeners;
  while (project.edges.size() < arguments.edges) {
    const std::string name = fmt::format("edge-{}", project.edges.size() + 1);
    project.edges.push_back(
        {name, {"127.0.0.1"}, edge_listeners.emplace_back(std::vector<std::string>{"127.0.0.1"}, 0).port()});
    project.clients.push_back({.name = name, .role = Role::edge});
  }
  const auto hosts = deal_out(sites, arguments, project);
  for (const auto& [host, hosted] : hosts)
    std::ranges::transform(hosted, std::back_inserter(setup.delegations[host]), &HostedSite::name);
  // The server knows of the other sites too, as if they were switched off.
  std::ranges::copy_if(all_names, std::back_inserter(setup.delegations["left-out"]),
                       [&](const std::string& name) { return !job.spec.sites.allows(name); });
  provision(project, scratch.path());
  setup.kit = Kit::load(scratch.path() / "server");
  const Server server(setup, std::move(listener));

  using Work = std::packaged_task<void(std::stop_token)>;
  std::vector<Local> edges;
  edges.reserve(arguments.edges);
  for (std::size_t i = 0; i < arguments.edges; ++i) {
    const fs::path kit = scratch.path() / project.edges[i].name;
    setup.kit = Kit::load(kit);
    setup.workspace = kit / "workspace";
    edges.emplace_back(Work(
        [setup, &own = edge_listeners[i]](const std::stop_token& done) { run_edge(setup, std::move(own), done); }));
  }
  std::vector<Local> agents;
  agents.reserve(hosts.size());
  for (const auto& [host, hosted] : hosts)
    agents.emplace_back(Work(std::bind_front(
        run_agent, AgentSetup{.kit = Kit::load(scratch.path() / host),
                              .workspace = scratch.path() / host / "workspace",
                              .sites = hosted,
                              .worker_command = arguments.workers > 0 ? worker_command() : std::vector<std::string>(),
                              .simulated = true,
                              .plugins = arguments.plugins,
                              .min_count = arguments.min_count})));
  const auto check = [&] {
    for (auto* threads : {&edges, &agents}) std::ranges::for_each(*threads, &Local::check);
  };

  // Were the job to start as soon as its minimum is met, its first round would depend on a race.
  Admin admin(scratch.path() / "admin");
  while (admin.call(route::sites).size() < sites.size() + edges.size() &&
         !AbortSignal(stop.token()).wait_for(Duration(2)))
    check();
  const std::string id = admin.submit(job)["id"];
  Json status;
  try {
    status = follow_job(admin, id, {.rounds = stdout, .stop = stop.token(), .check = check});
  } catch (const Error&) {
    if (!stop.token().stop_requested()) throw;
    status = admin.call(route::abort, Admin::about(id));
  }
  admin.download(id, arguments.out);
  keep_site_results(id, hosts, scratch.path(), arguments.out);
  if (!job.files.left_behind.empty() && !code_in(job.files.carried.list).files.empty())
    fmt::print(stderr, "{}\n", describe_left_behind(job.files.left_behind));
  std::ranges::for_each(agents, &Local::stop);
  fmt::print(stderr, "The result is in {}\n", arguments.out.string());
  require_completed(status);
}

}  // namespace

void add_simulate(CLI::App& app) {
  const auto [command, arguments] =
      add_command(app, "simulate", "Run a job folder on this machine, with no provisioning", run_simulate);
  command.add_option("job", arguments.job, "The folder that holds job.yml")->required()->type_name("DIR");
  command.add_option("--sites", arguments.sites, "How many sites, or a folder with NAME/site.yml for each")
      ->required()
      ->type_name("COUNT|DIR");
  command.add_option("--out", arguments.out, "The result folder")->required()->type_name("DIR");
  command.add_option("--edges", arguments.edges, "Puts the sites, in order of name, below this many edges")
      ->check(CLI::Range(0, 100))
      ->type_name("COUNT");
  command
      .add_option("--min-count", arguments.min_count,
                  "The fewest rows that a figure may come from, at every site (default: each site's own, or 5)")
      ->check(CLI::Range(1, 1'000'000'000))
      ->type_name("COUNT");
  add_set_option(command, arguments.overrides);
  add_plugins_option(command, arguments.plugins);
  command
      .add_option(
          "--workers", arguments.workers,
          "How many processes the sites share (default: one for each core); 0 runs them in this one, for a debugger")
      ->check(CLI::Range(0, 1024));
}

}  // namespace muster::cli
