#include <fmt/format.h>

#include "admin.hpp"
#include "commands/commands.hpp"
#include "terminal/table.hpp"

namespace muster::cli {
namespace {

struct JobListArguments {
  std::filesystem::path kit;
  bool json = false;
  std::vector<std::string> states;
  std::string name;
  std::string before;
  std::size_t limit = 0;
  bool all = false;
};

/// Oldest first.
Json fetch_jobs(const JobListArguments& arguments) {
  constexpr std::size_t page_size = 1000;
  Admin admin(arguments.kit);
  proto::JobRequest request = arguments.before.empty() ? proto::JobRequest() : Admin::request(arguments.before);
  request.set_name(arguments.name);
  request.mutable_states()->Assign(arguments.states.begin(), arguments.states.end());
  const std::size_t wanted = arguments.all ? std::numeric_limits<std::size_t>::max() : arguments.limit;
  if (wanted == 0 && arguments.before.empty()) return admin.call(route::jobs, {request.SerializeAsString()});
  Json jobs = Json::array();
  for (std::size_t left = wanted == 0 ? 100 : wanted; left > 0;) {
    request.set_limit(std::min(left, page_size));
    const Json page = admin.call(route::jobs, {request.SerializeAsString()});
    jobs.insert(jobs.begin(), page.begin(), page.end());
    if (page.size() < request.limit()) break;
    left -= page.size();
    request.set_job(page.front()["id"].get<std::string>());
  }
  return jobs;
}

void list_jobs(const JobListArguments& arguments) {
  const Json jobs = fetch_jobs(arguments);
  std::vector<Row> rows{{"ID", "NAME", "STATE", "ROUND", "SUBMITTED", "REASON"}};
  for (const Json& job : jobs) {
    const std::string reason = job["reason"];
    rows.push_back({job["id"], job["name"], job["state"],
                    fmt::format("{}/{}", job["round"].dump(), job["rounds"].dump()), job["submitted"],
                    reason.size() <= 100 ? reason : fmt::format("{:.97}...", reason)});
  }
  if (arguments.json)
    print_json(jobs);
  else
    print_table(rows);
  if (!arguments.all && arguments.limit == 0 && jobs.size() >= 100)
    fmt::print(stderr, "These are the latest 100. --all lists every job, and --before ID the next 100.\n");
}

}  // namespace

void add_job_list(CLI::App& job) {
  const auto [command, arguments] =
      add_command(job, "list", "List the latest 100 jobs, and all that are running or paused", list_jobs);
  add_kit_option(command, arguments.kit);
  add_json_option(command, arguments.json);
  command.add_option("--state", arguments.states, "Only jobs in this state; may be repeated")
      ->check(CLI::IsMember({"queued", "running", "paused", "completed", "failed", "aborted"}))
      ->type_name("STATE");
  command.add_option("--name", arguments.name, "Only jobs whose name fits this glob")->type_name("GLOB");
  command.add_option("--before", arguments.before, "Only jobs that were submitted before this one")->type_name("ID");
  CLI::Option* all = command.add_flag("--all", arguments.all, "Every job that fits, however many");
  command.add_option("--limit", arguments.limit, "Just this many of the latest")
      ->check(CLI::Range(1, 1'000'000'000))
      ->excludes(all)
      ->type_name("COUNT");
}

}  // namespace muster::cli
