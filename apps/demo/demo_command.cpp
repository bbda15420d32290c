#include <csignal>
#include <list>

#include <muster/process.hpp>

#include "commands/commands.hpp"
#include "dashboard/admin_page.hpp"
#include "data/data_split.hpp"
#include "demo/fashion_mnist.hpp"
#include "demo/study_exports.hpp"
#include "provisioning/provision.hpp"
#include "report/report.hpp"
#include "simulation.hpp"
#include "terminal/job_progress.hpp"
#include "terminal/stop_signal.hpp"
#include "wire/routes.hpp"

namespace muster::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t site_count = 4;
constexpr double skew = 0.8;

struct DemoArguments {
  fs::path out;
  bool dashboard = false;
  bool numpy = false;
  bool study = false;
};

std::string project_yaml(std::uint16_t port) {
  std::string text =
      fmt::format("name: demo\nservers:\n  - {{name: server, hosts: [127.0.0.1], port: {}}}\nsites:\n", port);
  for (std::size_t site = 1; site <= site_count; ++site)
    text += fmt::format("  - {{name: site-{0}, org: org-{0}}}\n", site);
  return text + "admins:\n  - {name: admin, org: org-1, role: project_admin}\n";
}

/// A server and the sites, each a process started as an operator would start it.
class LocalFederation {
 public:
  explicit LocalFederation(fs::path folder) : folder_(std::move(folder)) {
    start("server", {"server", "start"});
    for (std::size_t site = 1; site <= site_count; ++site) {
      const std::string name = fmt::format("site-{}", site);
      start(name, {"site", "start", "--config", folder_ / "data" / name / "site.yml"});
    }
  }
  LocalFederation(const LocalFederation&) = delete;
  LocalFederation& operator=(const LocalFederation&) = delete;
  ~LocalFederation() {
    for (auto& [name, process] : members_) process.signal(SIGTERM);
    for (auto& [name, process] : members_) process.wait_for(std::chrono::seconds(3));
  }

  /// Throws Error, with what it said, if one of them has ended.
  void check() {
    for (auto& [name, process] : members_)
      if (const auto status = process.wait_for({}))
        throw Error(fmt::format("{} {}: {}", name, status->describe(), read_text(folder_ / (name + ".log"))));
  }

 private:
  void start(const std::string& name, std::vector<std::string> command) {
    command.insert(command.begin(), program_path());
    command.insert(command.end(), {"--kit", folder_ / "kits" / name});
    members_.emplace_back(name, ProcessOptions{.command = command, .err = folder_ / (name + ".log")});
  }

  fs::path folder_;
  std::list<std::pair<std::string, Process>> members_;
};

void await_server(Admin& admin, LocalFederation& federation, const std::stop_token& stop) {
  for (int tries = 0;; ++tries) {
    federation.check();
    try {
      admin.call(route::sites, {}, stop);
      return;
    } catch (const NetworkError&) {
      if (tries == 1000 || AbortSignal(stop).wait_for(Duration(20))) throw;
    }
  }
}

fs::path unused_folder() {
  fs::path folder = "muster-demo";
  for (int number = 2; fs::exists(folder); ++number) folder = fmt::format("muster-demo-{}", number);
  return folder;
}

void print_by_hand(const fs::path& folder) {
  fmt::print(R"(
To do the same by hand:

  export PATH={}:$PATH
  cd {}
  muster data split site.yml --dataset fashion --sites {} --dirichlet {} --out data
  muster provision project.yml --out kits
  muster server start --kit kits/server 2> server.log &
  for n in 1 2 3 4; do muster site start --kit kits/site-$n --config data/site-$n/site.yml 2> site-$n.log & done
  muster job new job --from fashion-mnist
  sleep 1  # while the server starts
  id=$(muster job submit job --kit kits/admin --wait)
  muster job download $id --kit kits/admin --out result
  kill $(jobs -p)
)",
             shell_word(fs::path(program_path()).parent_path()), shell_word(folder), site_count, skew);
}

void show_result_if_asked(const DemoArguments& arguments, const fs::path& result) {
  if (!arguments.dashboard) return;
  const StopSignal stop;
  const Dashboard dashboard(admin_page(folder_source(result)), 0);
  fmt::print("\nThe dashboard stays at {} until Ctrl-C\n", dashboard.url());
  stop.wait();
}

void run_study_demo(const DemoArguments& arguments) {
  const TemporaryFolder exports;
  Simulation simulation{.job = shared_folder() / "jobs" / "study",
                        .out = arguments.out.empty() ? unused_folder() : arguments.out};
  for (const std::string& name : write_study_exports(exports.path()))
    simulation.sites.push_back({name, exports.path() / name / "site.yml"});
  fmt::print(
      stderr,
      "Four hospitals have each exported made-up patients with heart failure, in their own language, codes and units.\n"
      "Starting a server and their sites on 127.0.0.1, over TLS. Under masks, the server sees only sums over all "
      "four.\n\n");
  require_completed(simulate(simulation));
  write_study_exports(simulation.out / "hospitals");
  write_report(report_of(simulation.out), simulation.out / "report.html");
  fmt::print(R"(
The tables are in {0}, and each hospital's export and site.yml in {1}

To change the study and run it again:

  muster job new my-study --from study
  muster simulate my-study --sites {1} --out result
  muster report result

Open the report in a browser: {2}
)",
             shell_word(simulation.out / "analyses"), shell_word(simulation.out / "hospitals"),
             shell_word(simulation.out / "report.html"));
  show_result_if_asked(arguments, simulation.out);
}

/// For an installation with no LibTorch, and for a machine that cannot fetch Fashion-MNIST.
void run_numpy_demo(const DemoArguments& arguments) {
  Simulation simulation{.job = shared_folder() / "jobs" / "python-strategy",
                        .out = arguments.out.empty() ? unused_folder() : arguments.out};
  for (std::size_t number = 1; number <= site_count; ++number)
    simulation.sites.push_back({fmt::format("site-{}", number)});
  fmt::print(stderr, "Starting a server and {} sites on 127.0.0.1, over TLS, with certificates at both ends\n",
             site_count);
  const Json status = simulate(simulation);
  require_completed(status);
  fmt::print(R"(
The model scores {:.2f}% on the sites' test rows. It is in {}

To change the strategy and run it again:

  muster job new my-job --from python-strategy
  muster simulate my-job --sites {} --out result
)",
             100 * status["metrics"]["test"]["accuracy"].get<double>(), (simulation.out / "model.safetensors").string(),
             site_count);
  show_result_if_asked(arguments, simulation.out);
}

void run_demo(const DemoArguments& arguments) {
  if (arguments.study) return run_study_demo(arguments);
  if (arguments.numpy || !exists(install_prefix() / "lib/muster/on-demand/torch.so")) return run_numpy_demo(arguments);
  bypass_proxy();
  const StopSignal stop;
  const fs::path out = arguments.out.empty() ? unused_folder() : arguments.out;
  require_empty_folder(out);
  const TemporaryFolder scratch;
  const fs::path& work = scratch.path();

  write_file(work / "site.yml", fashion_site_yaml(find_fashion_mnist(stop.token())));
  fmt::print(stderr, "Dealing Fashion-MNIST out to {} sites, with skewed classes:\n", site_count);
  print_table(split_dataset({.config = work / "site.yml",
                             .dataset = "fashion",
                             .sites = site_count,
                             .dirichlet = skew,
                             .out = work / "data"}),
              stderr);
  const LocalJob job(shared_folder() / "jobs" / "fashion-mnist", {});

  const std::uint16_t port = Listener({"127.0.0.1"}, 0).port();
  write_file(work / "project.yml", project_yaml(port));
  provision(Project::load(work / "project.yml"), work / "kits");
  fmt::print(stderr, "\nStarting a server on 127.0.0.1:{} and {} sites, with certificates at both ends\n", port,
             site_count);
  LocalFederation federation(work);
  Admin admin(work / "kits" / "admin");
  await_server(admin, federation, stop.token());

  std::optional<Dashboard> dashboard;
  if (arguments.dashboard)
    fmt::print("\nWatch it at {}\n\n", dashboard.emplace(admin_page(live_source(work / "kits" / "admin")), 0).url());

  const std::string id = admin.submit(job)["id"];
  const Json status =
      follow_job(admin, id, {.rounds = stdout, .stop = stop.token(), .check = [&] { federation.check(); }});
  admin.download(id, out);
  require_completed(status);
  fmt::print("\nThe model scores {:.2f}% on the test images. It is in {}\n",
             100 * status["metrics"]["test"]["accuracy"].get<double>(), (out / "model.safetensors").string());
  for (const char* file : {"site.yml", "project.yml"}) write_file(out / "by-hand" / file, file_bytes(work / file));
  print_by_hand(out / "by-hand");
  if (!dashboard) return;
  fmt::print("\nThe dashboard stays at {} until Ctrl-C\n", dashboard->url());
  stop.wait();
}

}  // namespace

void add_demo(CLI::App& app) {
  const auto [command, arguments] =
      add_command(app, "demo", "Train a model on Fashion-MNIST across four local sites", run_demo);
  command.add_option("--out", arguments.out, "The result folder (default: muster-demo)")->type_name("DIR");
  command.add_flag("--dashboard", arguments.dashboard, "Show it live in a browser, until Ctrl-C");
  CLI::Option* numpy =
      command.add_flag("--numpy", arguments.numpy,
                       "Train on made-up rows with Python scripts instead, as is the default without LibTorch");
  command
      .add_flag("--study", arguments.study,
                "Run a clinical study instead: Table 1, odds ratios, hazard ratios and survival")
      ->excludes(numpy);
}

}  // namespace muster::cli
