#include <csignal>
#include <cstdio>

#include <sys/stat.h>

#include <muster/text.hpp>

#include "commands/commands.hpp"
#include "core/base/log.hpp"
#include "core/base/memory.hpp"
#include "site/worker/worker_process.hpp"
#include "terminal/json_output.hpp"
#include "terminal/standard_streams.hpp"
#include "wire/limits.hpp"

namespace muster::cli {

const std::string& program_path() {
  static const std::string path = std::filesystem::read_symlink("/proc/self/exe");
  return path;
}

void bypass_proxy() {
  const char* before = secure_getenv("no_proxy") != nullptr ? secure_getenv("no_proxy") : secure_getenv("NO_PROXY");
  const std::string hosts = fmt::format("127.0.0.1,{}", before != nullptr ? before : "");
  setenv("no_proxy", hosts.c_str(), 1);  // NOLINT(concurrency-mt-unsafe)
}

namespace {

/// Throws InputError with a suggestion if a word stands where a command should, and is none.
void check_command_names(const CLI::App& app, std::span<char*> words) {
  std::vector<std::string> names;
  for (const CLI::App* command : app.get_subcommands({})) {
    if (!words.empty() && command->get_name() == words.front()) return check_command_names(*command, words.subspan(1));
    if (!command->get_group().empty()) names.push_back(command->get_name());
  }
  if (!names.empty() && !words.empty() && words.front()[0] != '-')
    throw InputError(fmt::format("unknown command \"{}\"{}", words.front(), suggest(words.front(), names)));
}

/// It goes by the words alone, so that it also knows for a command line that cannot be parsed.
bool wants_json(int count, char** words) {
  return std::ranges::any_of(std::span(words, count), [](std::string_view word) { return word == "--json"; });
}

/// Gives --json to each command that has none of its own.
void add_plain_json_options(CLI::App& app) {
  const auto commands = app.get_subcommands({});
  for (CLI::App* command : commands) add_plain_json_options(*command);
  if (commands.empty() && app.get_option_no_throw("--json") == nullptr)
    app.add_flag_callback("--json", keep_stdout_for_json,
                          "Print only the outcome on stdout, as JSON, and the rest on stderr");
}

int run(int count, char** words) {
  CLI::App app("Muster trains one model across sites that cannot pool their data.", "muster");
  app.set_version_flag("--version", "muster " MUSTER_VERSION);
  app.require_subcommand(0, 1);
  add_demo(app);
  add_provision(app);
  add_cert(app);
  add_server(app);
  add_site(app);
  CLI::App& job = add_group(app, "job", "Write, submit and follow jobs");
  add_job_new(job);
  add_job_debug(job);
  add_job_check(job);
  add_job_commands(job);
  add_report(app);
  add_dashboard(app);
  add_simulate(app);
  add_sweep(app);
  add_predict(app);
  add_data(app);
  add_aggregate(app);
  add_plugin(app);
  add_components(app);
  add_schema(app);
  add_completion(app);
  add_plain_json_options(app);
  app.add_subcommand("worker")->group("")->callback(run_worker_process);
  check_command_names(app, std::span(words, count).subspan(1));
  try {
    app.parse(count, words);
  } catch (const CLI::ParseError& error) {
    if (std::string_view(error.what()) == "--kit is required")
      throw InputError("give your kit with --kit DIR, or set MUSTER_KIT");
    if (app.exit(error) == 0) return 0;
    if (wants_json(count, words)) finish_json_output(error.what(), 2);
    return 2;
  }
  if (!app.get_subcommands().empty()) {
    finish_json_output();
    return 0;
  }
  fmt::print(stderr, "{}", app.help());
  return 2;
}

}  // namespace
}  // namespace muster::cli

int main(int count, char** words) {
  muster::cli::fill_standard_streams();
  // A parent may have left it ignored, and children would then end with no status to wait for.
  std::signal(SIGCHLD, SIG_DFL);
  muster::reuse_freed_memory();
  muster::raise_descriptor_limit();
  // A write past a limit on file size then fails like any other, rather than killing the process.
  std::signal(SIGXFSZ, SIG_IGN);
  // Whatever Muster writes is a key, a log, a site's data or made from them, but for the starts of new jobs and
  // plugins.
  if (count < 3 || std::string_view(words[2]) != "new") umask(S_IRWXG | S_IRWXO);
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  try {
    muster::cli::program_path();
    const int status = muster::cli::run(count, words);
    muster::cli::require_output();
    return status;
  } catch (const std::exception& error) {
    // As if by SIGPIPE, which the TLS library needs ignored.
    if (muster::cli::reader_has_gone(stdout) && (std::ferror(stdout) != 0 || std::ferror(stderr) != 0 ||
                                                 dynamic_cast<const muster::cli::NoReader*>(&error) != nullptr))
      return 128 + SIGPIPE;
    // Unlike fmt::print, this does not throw if stderr is a closed pipe.
    std::fputs(fmt::format("error: {}\n", muster::printable(muster::current_error_in_detail())).c_str(), stderr);
    const int status = dynamic_cast<const muster::InputError*>(&error) != nullptr ? 2 : 1;
    if (muster::cli::wants_json(count, words))
      muster::cli::finish_json_output(muster::current_error_in_detail(), status);
    return status;
  }
}
