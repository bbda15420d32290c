// muster site jobs, approve, reject and leave.

#include <muster/text.hpp>

#include "commands/commands.hpp"
#include "steward/site_preview.hpp"
#include "steward/steward.hpp"
#include "terminal/table.hpp"

namespace muster::cli {
namespace {

struct DecisionArguments {
  StartArguments site;
  Steward::Decision decision;
  bool json = false;

  Steward steward() const { return {site.kit, site.workspace_folder(), site.config_file("site.yml")}; }
};

std::string asker_of(const Json& job) {
  const std::string org = job["org"];
  return job["submitter"].get<std::string>() + (org.empty() ? "" : " of " + org);
}

void print_request(const Json& job, const std::string& site) {
  const Json& request = job["request"];
  const auto listed = [](const Json& names) { return names.empty() ? "none" : list_names(names, 100); };
  fmt::print("Job {} (\"{}\") {}.\n", text_in(job, "id"), printable(text_in(job, "name")),
             job["state"] == "waiting" ? "waits for your decision" : "is " + text_in(job, "state"));
  const bool is_known = !text_in(request, "columns").empty();
  std::vector<Row> rows{{"  asked by", asker_of(job)},
                        {"  datasets", is_known ? listed(request["datasets"]) : "not known"},
                        {"  columns", is_known ? text_in(request, "columns") : "not known"},
                        {"  code", listed(request["code"]["files"])}};
  const auto add = [&](const char* label, const std::string& text) {
    if (!text.empty()) rows.push_back({fmt::format("  {}", label), text});
  };
  add("code's digest", request["code"]["digest"]);
  add("goes on from job", request["continues"]);
  for (const Json& change : request["changes"]) add("changed setting", change);
  for (const Json& sentence : job["decisions"]) add("so far", sentence);
  add("its files", request["folder"]);
  add("digest", request["digest"]);
  print_table(rows);
  if (!request["releases"].empty()) print_releases(site, request["releases"]);
  if (const std::string obstacle = request["obstacle"]; !obstacle.empty())
    fmt::print("{}: {}\n",
               job["state"] == "running"
                   ? "It runs under the settings that it began with, until `muster site leave`. Today's refuse it"
                   : "It cannot be approved, so mend that or tell its submitter with `muster site reject`. The site "
                     "would refuse it",
               printable(obstacle));
  fmt::print("\n");
}

void list_site_jobs(const DecisionArguments& arguments) {
  Steward steward = arguments.steward();
  if (!exists(steward.workspace()))
    throw InputError(
        fmt::format("no site has run in {}; start it, or give its --workspace", steward.workspace().string()));
  Outflow log;
  steward.read_log([&](const Json& record) { log.add(record); });
  const std::string& wanted = arguments.decision.job;
  Json jobs = Json::array();
  for (Json& job : steward.jobs(log))
    if (wanted.empty() || job["id"] == wanted) jobs.push_back(std::move(job));
  if (!wanted.empty() && jobs.empty()) throw InputError(fmt::format("no job \"{:.64}\" has come to this site", wanted));
  if (arguments.json) return print_json(jobs);
  std::vector<Row> rows{{"ID", "NAME", "STATE", "ASKED BY", "ARRIVED (UTC)", "APPROVED UNTIL"}};
  for (const Json& job : jobs) {
    if (job["state"] == "waiting" ||
        (!job["request"].is_null() &&
         (!wanted.empty() || (job["state"] == "running" && !text_in(job["request"], "obstacle").empty()))))
      print_request(job, steward.kit().identity.name);
    rows.push_back({job["id"], job["name"], job["state"], asker_of(job), job["since"], job["until"]});
  }
  if (jobs.empty()) return fmt::print("No job has come here.\n");
  print_table(rows);
  if (std::ranges::any_of(jobs, [](const Json& job) { return job["state"] == "waiting"; }))
    fmt::print(
        "\nDecide with `muster site approve ID` or `muster site reject ID --reason TEXT`, with the same --kit.\n");
}

void approve_job(const DecisionArguments& arguments) {
  fmt::print("{}\n", arguments.steward().approve(arguments.decision));
}
void reject_job(const DecisionArguments& arguments) {
  fmt::print("{}\n", arguments.steward().reject(arguments.decision));
}
void leave_job(const DecisionArguments& arguments) {
  fmt::print("{} `muster site audit`, with the same --kit, lists that.\n",
             arguments.steward().leave(arguments.decision));
}

}  // namespace

void add_site_approval(CLI::App& site) {
  const auto [listing, listed] =
      add_command(site, "jobs", "Show this site's jobs, and what those that wait for approval ask for", list_site_jobs);
  listing.add_option("id", listed.decision.job, "Only this job");
  listed.site.add_to(listing, "site.yml");
  add_json_option(listing, listed.json);
  const auto approving = add_command(site, "approve", "Let a job that waits run at this site", approve_job);
  const auto rejecting = add_command(site, "reject", "Keep a job that waits out of this site", reject_job);
  const auto leaving = add_command(site, "leave", "End this site's part in a job, at once and for good", leave_job);
  for (const auto& [command, arguments] : {approving, rejecting, leaving}) {
    command.add_option("id", arguments.decision.job, "The job's id, as `muster site jobs` shows it")->required();
    command.add_option("--reason", arguments.decision.reason,
                       &command == &approving.first ? "For the audit log, such as an ethics board's reference"
                                                    : "What the submitter is told");
    arguments.site.add_to(command, "site.yml");
  }
  approving.first.add_option("--until", approving.second.decision.until, "The approval's last day, as in 2030-06-30")
      ->type_name("DATE");
  approving.first
      .add_option("--digest", approving.second.decision.digest, "Approve it only if it still has this digest")
      ->type_name("DIGEST");
}

}  // namespace muster::cli
