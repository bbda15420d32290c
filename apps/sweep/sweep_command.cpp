#include <fstream>

#include <fmt/ranges.h>

#include <muster/process.hpp>

#include "commands/commands.hpp"
#include "core/base/digest.hpp"
#include "core/base/file.hpp"
#include "core/base/formats.hpp"
#include "core/base/log.hpp"
#include "core/job/job_spec.hpp"
#include "output_file.hpp"
#include "sweep/sweep_folder.hpp"
#include "sweep/sweep_report.hpp"
#include "terminal/status_line.hpp"
#include "terminal/stop_signal.hpp"
#include "wire/bundle.hpp"
#include "zip.hpp"

namespace muster::cli {
namespace {

namespace fs = std::filesystem;

struct SweepArguments {
  fs::path file;
  fs::path out;
  std::string sites;
  std::vector<std::string> overrides;
  std::vector<fs::path> plugins;
  bool archive = false;
  bool overwrite = false;
};

/// It follows from the cell's settings alone, so a grid can grow between one sitting and the next.
fs::path folder_of(const SweepPlan::Cell& cell, int repetition) {
  std::string name = fmt::to_string(fmt::join(cell.labels, " ")).substr(0, 80);
  std::ranges::replace_if(name, [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '_'; }, '-');
  const std::string digest = sha256(fmt::to_string(fmt::join(cell.overrides, "\n")));
  return fs::path("runs") / fmt::format("{}_{:.8}", name, digest) / std::to_string(repetition + 1);
}

/// The folder appears only when the run is over, so one that was interrupted is done again.
void simulate(const SweepArguments& arguments, const SweepPlan& plan, const SweepPlan::Cell& cell, int repetition,
              const std::stop_token& stop) {
  const fs::path draft = arguments.out / ".running";
  const fs::path result = draft / "result";
  fs::remove_all(draft);
  fs::create_directories(result);
  std::vector<std::string> command{program_path(), "simulate", plan.job, "--sites", plan.sites, "--out", result};
  for (const fs::path& plugin : arguments.plugins) command.insert(command.end(), {"--plugins", plugin});
  for (const std::string& change : cell.overrides) command.insert(command.end(), {"--set", change});
  try {
    command.insert(command.end(),
                   {"--set", fmt::format("seed={}", load_job(plan.job, cell.overrides).seed + repetition)});
    Process process({.command = command, .out = draft / "rounds", .err = draft / "log"});
    while (!process.wait_for(Duration(100)))
      if (stop.stop_requested()) process.stop(std::chrono::seconds(15));
    if (!fs::exists(result / "summary.json")) {
      const std::string log = read_text(draft / "log", -1);
      const std::size_t error = log.rfind("error: ");
      throw InputError(error == std::string::npos ? "the simulation " + process.wait().describe()
                                                  : log.substr(error + 7, log.find('\n', error) - error - 7));
    }
  } catch (const InputError& error) {
    write_file(result / error_file, std::string(error.what()));
  }
  const fs::path folder = arguments.out / folder_of(cell, repetition);
  if (!stop.stop_requested()) {
    fs::create_directories(folder.parent_path());
    fs::remove_all(folder);
    fs::rename(result, folder);
  }
  fs::remove_all(draft);
}

fs::path archive_of(const fs::path& out) {
  const fs::path folder = fs::weakly_canonical(fs::absolute(out));
  return (folder.has_filename() ? folder : folder.parent_path()).string() + ".zip";
}

void run_sweep(const SweepArguments& arguments) {
  const StopSignal stop;
  SweepPlan plan = SweepPlan::load(arguments.file, arguments.overrides);
  if (!arguments.sites.empty()) plan.sites = arguments.sites;
  if (plan.sites.empty())
    throw InputError(fmt::format("{} has no \"sites\"; add them, or give --sites", arguments.file.string()));
  if (plan.sites.find_first_not_of("0123456789") != std::string::npos) {
    if (!fs::is_directory(plan.sites))
      throw InputError(fmt::format("there is no folder of sites {}; `muster data split` makes one", plan.sites));
    plan.sites = fs::canonical(plan.sites);
  }
  const OutputGuard guard("sweep", {arguments.file}, arguments.overwrite);
  if (arguments.archive) guard.check(archive_of(arguments.out));
  claim_sweep_folder(arguments.out, plan, arguments.file);
  const File lock = File::lock(arguments.out, "sweep");
  write_file(arguments.out / "sweep.yml", file_bytes(arguments.file));

  std::vector<std::vector<fs::path>> runs;
  const std::size_t total = plan.cells.size() * plan.repetitions;
  std::size_t done = 0;
  for (StatusLine line; const SweepPlan::Cell& cell : plan.cells) {
    runs.emplace_back();
    for (int repetition = 0; repetition < plan.repetitions; ++repetition, ++done) {
      if (fs::exists(arguments.out / runs.back().emplace_back(folder_of(cell, repetition)) / "summary.json")) continue;
      line.show(static_cast<double>(done) / static_cast<double>(total),
                fmt::format("run {} of {}: {}", done + 1, total, fmt::join(cell.labels, ", ")), true);
      write_file(arguments.out / "machine.json", describe_machine());
      simulate(arguments, plan, cell, repetition, stop.token());
      if (stop.token().stop_requested()) throw Error("interrupted; the same command goes on from here");
      require_metric(plan, arguments.out / runs.back().back());
    }
  }
  const SweepReport report = report_sweep(plan, runs, arguments.out);
  print_table(report.table);
  if (arguments.archive) {
    guard.check(archive_of(arguments.out));
    zip_folder(fs::canonical(arguments.out), archive_of(arguments.out));
    guard.mark(archive_of(arguments.out));
  }
  fmt::print(stderr, "The results are in {}\n",
             (arguments.archive ? archive_of(arguments.out) : arguments.out).string());
  if (report.completed == 0)
    throw Error(fmt::format("every run has failed; {} says why", (arguments.out / "runs.csv").string()));
  if (report.completed < total)
    fmt::print(stderr, "{} of {} runs failed; runs.csv says why\n", total - report.completed, total);
}

}  // namespace

void add_sweep(CLI::App& app) {
  const auto [command, arguments] = add_command(app, "sweep", "Simulate a job over a grid of settings", run_sweep);
  command.add_option("file", arguments.file, "A sweep.yml")->required()->type_name("FILE");
  command.add_option("--out", arguments.out, "Gets the results; an interrupted sweep goes on in it")
      ->required()
      ->type_name("DIR");
  command.add_option("--sites", arguments.sites, "In place of the file's")->type_name("COUNT|DIR");
  command.add_flag("--archive", arguments.archive, "Also write all of it as DIR.zip");
  add_overwrite_option(command, arguments.overwrite);
  add_set_option(command, arguments.overrides);
  command.get_option("--set")->description("Change sweep.yml, as in repetitions=1; may be repeated");
  add_plugins_option(command, arguments.plugins);
}

}  // namespace muster::cli
