#include "simulation.hpp"

#include <future>
#include <ranges>

#include "commands/commands.hpp"
#include "core/job/resources.hpp"
#include "core/plugins/crash_report.hpp"
#include "core/tensor/model_folder.hpp"
#include "edge/edge.hpp"
#include "provisioning/provision.hpp"
#include "server/server.hpp"
#include "site/agent/agent.hpp"
#include "site/agent/site_result.hpp"
#include "terminal/job_progress.hpp"
#include "terminal/stop_signal.hpp"
#include "wire/routes.hpp"

namespace muster::cli {
namespace {

namespace fs = std::filesystem;

/// The sites of each worker, which it adds to the project. The edges get equal runs of sites, in order of name with
/// shorter ones first, so that site-2 comes before site-10.
std::map<std::string, std::vector<HostedSite>> deal_out(std::vector<HostedSite> sites, const Simulation& arguments,
                                                        Project& project) {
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

/// So that no file of an earlier run passes for one of this run's. What the user has added stays.
void remove_earlier_result(const fs::path& out) {
  if (!exists(out / "summary.json") || !exists(out / "rounds.jsonl")) return;
  if (is_marked_as_pytorch(out / "model.safetensors"))
    for (const fs::path& file : settings_files(out)) fs::remove(file);
  for (const char* name : {"best", "edges", "history", "logs", "personal", "sites", "tensorboard", "model.safetensors",
                           "adapter_model.safetensors", "adapter_config.json", "inference.json", "privacy.json"})
    fs::remove_all(out / name);
}

/// Throws InputError if writing the result would lose an input, or without --overwrite anything at all.
void check_result_folder(const Simulation& arguments, const LocalJob& job) {
  const fs::path& out = arguments.out;
  if (out.empty() || !exists(out)) return;
  std::vector<fs::path> inputs;
  for (const proto::FileEntry& file : job.files.carried.list.files()) inputs.push_back(arguments.job / file.path());
  for (const HostedSite& site : arguments.sites)
    if (!site.config.empty()) inputs.push_back(site.config);
  const fs::path folder = canonical(out);
  for (const fs::path& input : inputs)
    if (*weakly_canonical(input).lexically_relative(folder).begin() != "..")
      throw InputError(fmt::format("{} holds the input {}, which a result could replace; choose another folder",
                                   out.string(), input.string()));
  if (!is_directory(out) || (!arguments.overwrite && !is_empty(out)))
    throw InputError(fmt::format("{} exists and is not an empty folder; choose another{}", out.string(),
                                 is_directory(out) ? ", or give --overwrite" : ""));
}

/// A bare name is looked for on the path when a script starts.
std::string interpreter_of(const std::string& given) {
  if (given.find('/') == std::string::npos) return given;
  if (!fs::is_regular_file(given))
    throw InputError(fmt::format("--python needs an interpreter such as .venv/bin/python, and {} {}", given,
                                 fs::exists(given) ? "is a folder" : "does not exist"));
  return fs::absolute(given);
}

}  // namespace

Json simulate(const Simulation& arguments) {
  bypass_proxy();
  report_crashes("simulation");
  const StopSignal stop;
  const std::string python = interpreter_of(arguments.python);
  if (!arguments.keep.empty()) require_empty_folder(arguments.keep);
  const LocalJob job(arguments.job, arguments.overrides, arguments.plugins);
  check_result_folder(arguments, job);
  const bool has_code = !code_in(job.files.carried.list).files.empty();
  if (job.spec.earlier_weights)
    throw InputError(
        fmt::format("{}: a simulation has no earlier job to take weights from; download that job, and give its "
                    "model.safetensors as the model's \"weights\" or \"file\"",
                    job.spec.model->setting->find("weights")->where));
  std::vector<HostedSite> sites = arguments.sites;
  std::vector<std::string> all_names;
  std::ranges::transform(sites, std::back_inserter(all_names), &HostedSite::name);
  std::erase_if(sites, [&](const HostedSite& site) { return !job.spec.sites.allows(site.name); });
  const auto names = std::views::transform(sites, &HostedSite::name);
  if (const std::string shortfall = job.spec.sites.at_start().shortfall({names.begin(), names.end()});
      !shortfall.empty())
    throw InputError(fmt::format("with {}, the job would wait for ever for {}{}", arguments.sites_flag, shortfall,
                                 job.spec.sites.never_seen(all_names)));

  if (arguments.edges > sites.size())
    throw InputError(fmt::format("--edges cannot be more than the {} sites", sites.size()));

  const TemporaryFolder temporary;
  const fs::path scratch = arguments.keep.empty() ? temporary.path() : absolute(arguments.keep);
  Listener listener({"127.0.0.1"}, 0);
  Project project{.name = "simulation",
                  .servers = {{"server", {"127.0.0.1"}, listener.port()}},
                  .clients = {{.name = "admin", .role = Role::project_admin}}};
  ServerSetup setup{{.workspace = scratch / "server-workspace",
                     .config = {.patient = false, .code = {.plugins = arguments.plugins, .job_code = {"allow"}}},
                     .quiet = true}};
  use_interpreter(setup.config.resources, python);
  setup.config.resources.foreground = arguments.foreground;
  setup.config.shows_components = job.check.server_runs_job_code;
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
  std::ranges::copy(arguments.absent_sites, std::back_inserter(setup.delegations["left-out"]));
  provision(project, scratch);
  setup.kit = Kit::load(scratch / "server");
  const Server server(setup, std::move(listener));

  using Work = std::packaged_task<void(std::stop_token)>;
  std::vector<Local> edges;
  edges.reserve(arguments.edges);
  for (std::size_t i = 0; i < arguments.edges; ++i) {
    const fs::path kit = scratch / project.edges[i].name;
    setup.kit = Kit::load(kit);
    setup.workspace = kit / "workspace";
    edges.emplace_back(Work(
        [setup, &own = edge_listeners[i]](const std::stop_token& done) { run_edge(setup, std::move(own), done); }));
  }
  std::atomic<int> jobs_at_work = 0;
  std::vector<Local> agents;
  agents.reserve(hosts.size());
  for (const auto& [host, hosted] : hosts)
    agents.emplace_back(Work(std::bind_front(
        run_agent, AgentSetup{.kit = Kit::load(scratch / host),
                              .workspace = scratch / host / "workspace",
                              .sites = hosted,
                              .worker_command = arguments.workers > 0 ? worker_command() : std::vector<std::string>(),
                              .simulated = true,
                              .plugins = arguments.plugins,
                              .min_count = arguments.min_count,
                              .python = python,
                              .foreground = arguments.foreground,
                              .jobs_at_work = &jobs_at_work})));
  const auto check = [&] {
    for (auto* threads : {&edges, &agents}) std::ranges::for_each(*threads, &Local::check);
  };

  // Were the job to start as soon as its minimum is met, its first round would depend on a race.
  Admin admin(scratch / "admin");
  while (admin.call(route::sites).size() < sites.size() + edges.size() &&
         !AbortSignal(stop.token()).wait_for(Duration(2)))
    check();
  const std::string id = admin.submit(job)["id"];
  Json status;
  try {
    status = follow_job(admin, id, {.rounds = arguments.rounds, .stop = stop.token(), .check = check});
  } catch (const Error&) {
    if (!stop.token().stop_requested()) throw;
    status = admin.call(route::abort, Admin::about(id));
  }
  // A script may still be saving, or reporting its last points.
  while (has_code && jobs_at_work > 0 && !AbortSignal(stop.token()).wait_for(Duration(5))) check();
  if (!arguments.out.empty()) {
    remove_earlier_result(arguments.out);
    admin.download(id, arguments.out, {}, arguments.overwrite);
    keep_site_results(id, hosts, scratch, arguments.out);
  }
  // A script may miss any file but the notebook that runs it.
  std::vector<std::string> missed = job.files.left_behind;
  std::erase_if(missed, [](const std::string& path) { return path.ends_with(".ipynb"); });
  if (!missed.empty() && has_code) fmt::print(stderr, "{}\n", describe_left_behind(missed));
  std::ranges::for_each(agents, &Local::stop);
  if (!arguments.out.empty()) fmt::print(stderr, "The result is in {}\n", arguments.out.string());
  if (!arguments.keep.empty())
    fmt::print(stderr, "The sites' logs and files are in {}\n",
               (arguments.keep / "worker-*/workspace/jobs" / id).string());
  return status;
}

}  // namespace muster::cli
