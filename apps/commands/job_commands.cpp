#include <ranges>

#include <muster/text.hpp>

#include "commands/commands.hpp"
#include "core/job/retune.hpp"
#include "terminal/job_progress.hpp"
#include "terminal/job_status.hpp"
#include "terminal/table.hpp"
#include "wire/routes.hpp"

namespace muster::cli {
namespace {

struct JobArguments {
  std::filesystem::path kit;
  bool json = false;
  std::string id;
  std::filesystem::path folder;
  std::vector<std::string> overrides;
  std::vector<std::filesystem::path> plugins;
  std::vector<std::string> tasks;
  bool wait = false;
  bool restart = false;
  bool overwrite = false;
  std::optional<std::int64_t> round;
  std::string from_round;
  int more_rounds = 0;
  std::vector<std::string> replacements;
};

/// The id comes first and alone, so that a script can read it while the job runs.
void announce(Admin& admin, Json status, const JobArguments& arguments) {
  if (!arguments.json) fmt::print("{}\n", text_of(status["id"]));
  if (arguments.wait) status = follow_job(admin, status["id"], {.rounds = stderr});
  if (arguments.json) print_json_and_fail(status, arguments.wait ? failure_of(status) : "");
  if (arguments.wait) require_completed(status);
}

void submit(const JobArguments& arguments) {
  Admin admin(arguments.kit);
  const LocalJob job(arguments.folder, arguments.overrides, arguments.plugins);
  if (!job.files.left_behind.empty()) fmt::print(stderr, "{}\n", describe_left_behind(job.files.left_behind));
  announce(admin, admin.submit(job), arguments);
}

Admin::Replacements replacements_of(const JobArguments& arguments) {
  Admin::Replacements replacements;
  for (const std::string& pair : arguments.replacements) {
    const std::size_t equals = pair.find('=');
    if (equals == std::string::npos || equals + 1 == pair.size())
      throw InputError(fmt::format("--replace {}: expected PATH=FILE, as in plugins/acme.so=build/acme.so", pair));
    const std::filesystem::path path = std::filesystem::path(pair.substr(0, equals)).lexically_normal();
    const std::filesystem::path file = pair.substr(equals + 1);
    if (!replacements.emplace(path, file).second)
      throw InputError(fmt::format("--replace names {} twice", path.string()));
    // A server that runs no job code would not notice a plugin that has not been built again.
    if (path.parent_path() == "plugins" && path.extension() == ".so") Catalog().load(file);
  }
  return replacements;
}

void clone(const JobArguments& arguments) {
  Admin admin(arguments.kit);
  std::optional<std::int64_t> round;
  if (arguments.from_round == "last")
    round = admin.call(route::status, Admin::about(arguments.id))["round"].get<std::int64_t>();
  else if (!arguments.from_round.empty())
    round = std::stoll(arguments.from_round);
  std::vector<std::string> overrides = arguments.overrides;
  if (arguments.more_rounds > 0) {
    proto::JobRequest request = Admin::request(arguments.id);
    request.set_round(round.value_or(std::numeric_limits<std::int64_t>::max()));
    const Json place = admin.call(route::status, {request.SerializeAsString()});
    round = place["round"].get<std::int64_t>();
    const std::string path = fmt::format("server.controllers.{}.rounds=", text_of(place["controller"]));
    if (std::ranges::any_of(overrides, [&](const std::string& change) { return change.starts_with(path); }))
      throw InputError(fmt::format("give --more-rounds or --set {}N, not both", path));
    overrides.push_back(path + std::to_string(place["its_round"].get<std::int64_t>() + arguments.more_rounds));
  }
  announce(admin, admin.clone(arguments.id, overrides, round, replacements_of(arguments)), arguments);
}

void retune(const JobArguments& arguments) {
  if (arguments.overrides.empty()) throw InputError("a retune needs at least one --set PATH=VALUE");
  std::ranges::for_each(arguments.overrides, check_retune_form);
  Admin admin(arguments.kit);
  if (!arguments.restart) return print_status(admin.retune(arguments.id, arguments.overrides), arguments.json);
  // The new job comes first, so that a change that fails its check leaves the old one running.
  const Json started = admin.clone(arguments.id, arguments.overrides);
  try {
    admin.call(route::abort, Admin::about(arguments.id));
  } catch (const Refusal& refusal) {
    if (refusal.status != HttpStatus::conflict) throw;
  }
  announce(admin, started, arguments);
}

Json ask(const JobArguments& arguments, std::string_view route) {
  return Admin(arguments.kit).call(route, Admin::about(arguments.id));
}

void status(const JobArguments& arguments) { print_status(ask(arguments, route::status), arguments.json); }
void abort_job(const JobArguments& arguments) { print_status(ask(arguments, route::abort), arguments.json); }

void pause_job(const JobArguments& arguments) { print_status(ask(arguments, route::pause), arguments.json); }
void resume_job(const JobArguments& arguments) { print_status(ask(arguments, route::resume), arguments.json); }

void remove_job(const JobArguments& arguments) {
  const Json last = ask(arguments, route::remove);
  if (arguments.json)
    print_json(last);
  else
    fmt::print("deleted job {}\n", arguments.id);
}

void watch(const JobArguments& arguments) {
  Admin admin(arguments.kit);
  require_completed(follow_job(admin, arguments.id, {.rounds = stdout, .json = arguments.json}));
}

void wait(const JobArguments& arguments) {
  Admin admin(arguments.kit);
  const Json last = follow_job(admin, arguments.id, {});
  if (arguments.json) return print_json_and_fail(last, failure_of(last));
  print_status(last, false);
  require_completed(last);
}

void logs(const JobArguments& arguments) {
  Bytes log;
  Admin(arguments.kit).call(route::logs, Admin::about(arguments.id), [&](Incoming& reply) { log = reply.to_bytes(); });
  Json lines = Json::array();
  for (const auto line : std::views::split(log.text(), '\n'))
    if (!line.empty()) lines.push_back(std::string(line.begin(), line.end()));
  if (!arguments.json) {
    for (const Json& line : lines) fmt::print("{}\n", printable(text_of(line)));
    return;
  }
  for (Json& line : lines)
    if (Json entry = Json::parse(text_of(line), nullptr, false); entry.is_object()) line = std::move(entry);
  print_json(lines);
}

void stats(const JobArguments& arguments) {
  const Json sites = ask(arguments, route::stats);
  if (arguments.json) return print_json(sites);
  std::vector<Row> rows{{"SITE", "STATUS", "TASK", "ROUND", "PROGRESS", "MORE"}};
  for (const auto& [site, given] : sites.items()) {
    Json rest = given;
    const auto take = [&rest](const char* key) {
      const Json value = rest.value(key, Json("-"));
      rest.erase(key);
      return value.is_number_float() ? fmt::format("{:.0f}%", 100 * value.get<double>()) : text_of(value);
    };
    take("job");
    Row row{site, take("status"), take("task"), take("round"), take("progress"), ""};
    for (const auto& [key, value] : rest.items()) row.back() += fmt::format("{}={} ", key, text_of(value));
    rows.push_back(std::move(row));
  }
  print_table(rows);
}

void abort_task(const JobArguments& arguments) {
  proto::JobRequest request = Admin::request(arguments.id);
  request.mutable_tasks()->Assign(arguments.tasks.begin(), arguments.tasks.end());
  const Json sites = Admin(arguments.kit).call(route::abort_task, {request.SerializeAsString()});
  if (arguments.json)
    print_json(sites);
  else if (sites.empty())
    fmt::print("no site is running such a task\n");
  else
    fmt::print("aborted the task at {}\n", printable(list_names(sites)));
}

void download(const JobArguments& arguments) {
  Admin(arguments.kit).download(arguments.id, arguments.folder, arguments.round, arguments.overwrite);
  for (const Json& warning :
       Json::parse(read_text(arguments.folder / "summary.json", -1)).value("warnings", Json::array()))
    fmt::print(stderr, "warning: {}\n", printable(text_of(warning)));
  if (arguments.json)
    fmt::print("{}", read_text(arguments.folder / "summary.json", -1));
  else
    fmt::print("{}\n", arguments.folder.string());
}

}  // namespace

void add_job_commands(CLI::App& job) {
  using Run = void (*)(const JobArguments&);
  const auto for_admin = [&job](const char* name, const char* help, Run run) {
    const auto added = add_command(job, name, help, run);
    add_kit_option(added.first, added.second.kit);
    add_json_option(added.first, added.second.json);
    return added;
  };
  const auto on_job = [&](const char* name, const char* help, Run run) {
    const auto added = for_admin(name, help, run);
    added.first.add_option("id", added.second.id, "The job's id")->required();
    return added;
  };
  constexpr const char* wait_help = "Show its rounds until it ends, and fail unless it completes";

  const auto [submitting, submitted] = for_admin("submit", "Submit a job folder, and print the job's id", submit);
  add_job_folder_options(submitting, submitted);
  submitting.add_flag("--wait", submitted.wait, wait_help);
  add_job_list(job);
  on_job("status", "Show a job's state, and what it waits for or why it failed", status);
  on_job("watch", "Print a line for each round until the job ends", watch);
  on_job("wait", "Wait for a job to end, and fail unless it completes", wait);
  on_job("logs", "Print the server's log of a job", logs);
  on_job("stats", "Ask each site what it is doing", stats);
  const auto [downloading, downloaded] = on_job("download", "Fetch the result folder of a job in any state", download);
  downloading.add_option("--out", downloaded.folder, "An empty folder, or an earlier download of this job")
      ->required()
      ->type_name("DIR");
  add_overwrite_option(downloading, downloaded.overwrite);
  downloading.add_option("--round", downloaded.round, "The model of this round, if it is kept, rather than the last")
      ->type_name("R");
  on_job("pause", "Drop the open round, and hold the job", pause_job);
  on_job("resume", "Go on with a paused job", resume_job);
  const auto [retuning, retuned] =
      on_job("retune", "Change an option of a job that has begun, such as its rounds, quorum or learning rate", retune);
  add_set_option(retuning, retuned.overrides);
  retuning.add_flag("--restart", retuned.restart,
                    "Begin a new job at round 1 instead, print its id, and abort this one");
  on_job("abort", "End a job for good; its last model stays", abort_job);
  const auto [aborting, aborted] =
      on_job("abort-task", "Abort the tasks that sites are running; the round is tried again", abort_task);
  aborting.add_option("tasks", aborted.tasks, "Only tasks with these names");
  const auto [cloning, cloned] = on_job("clone", "Submit a job's files again as a new job, and print its id", clone);
  add_set_option(cloning, cloned.overrides);
  cloning.add_option("--from-round", cloned.from_round, "Go on from this round of a job that has ended or is paused")
      ->check((CLI::IsMember({"last"}) | CLI::Range(0, 1'000'000'000)).description(""))
      ->type_name("R|last");
  cloning
      .add_option("--more-rounds", cloned.more_rounds,
                  "Go on for this many rounds, from the last one or from --from-round")
      ->check(CLI::Range(1, 1'000'000'000).description(""))
      ->type_name("N");
  cloning.add_option("--replace", cloned.replacements, "Put FILE in the place of the job's file PATH; may be repeated")
      ->type_name("PATH=FILE")
      ->allow_extra_args(false);
  cloning.add_flag("--wait", cloned.wait, wait_help);
  on_job("delete", "Delete a job that has ended, with its models and logs", remove_job);
}

}  // namespace muster::cli
