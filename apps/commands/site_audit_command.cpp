#include <muster/text.hpp>

#include "commands/commands.hpp"
#include "core/base/log.hpp"
#include "output_file.hpp"
#include "site/site_config.hpp"
#include "steward/audit_views.hpp"
#include "terminal/table.hpp"

namespace muster::cli {
namespace {

struct SiteAuditArguments {
  StartArguments site;
  std::string job;
  std::string seal;
  std::filesystem::path csv;
  bool overwrite = false;
  bool json = false;
};

void print_outflow(const JobOutflow& job) {
  std::string title = "Job " + job.id + (job.name.empty() ? "" : fmt::format(" (\"{}\")", job.name));
  if (!job.submitter.empty()) title += ", for " + job.submitter + (job.org.empty() ? "" : " of " + job.org) + ",";
  fmt::print("{} arrived at {}.{}\n", printable(title), printable(job.since),
             job.totals.empty() ? " Nothing has left for it." : "");
  if (!job.parent.empty()) fmt::print("It starts from the model of job {}.\n", printable(job.parent));
  for (const std::string& sentence : job.decisions) fmt::print("{}\n", printable(sentence));
  if (!job.ended_at.empty())
    fmt::print("The site has taken no part since {}: {}\n", printable(job.ended_at), printable(job.ended_because));
  std::vector<Row> rows{{"  WHAT LEFT", "DATASET", "ROWS", "TIMES", "BYTES", "FIRST", "LAST"}};
  for (const OutflowTotal& total : job.totals)
    rows.push_back({"  " + total.what, total.datasets.empty() ? "-" : total.datasets,
                    total.rows > 0 ? std::to_string(total.rows) : "-", std::to_string(total.times),
                    std::to_string(total.bytes), total.first, total.last});
  if (!job.totals.empty()) print_table(rows);
  if (!job.record_privacy.empty()) fmt::print("{}\n", job.record_privacy);
  fmt::print("\n");
}

void print_trail(const AuditTrail& trail) {
  for (const auto* sentences : {&trail.notes, &trail.faults})
    for (const std::string& sentence : *sentences) fmt::print("{}\n", printable(sentence));
  if (trail.unchained > 0)
    fmt::print("{} of the records are from release 1, which did not chain them, so an edit of those would not show.\n",
               trail.unchained);
  if (!trail.faults.empty() || trail.records == trail.unchained) return;
  fmt::print(
      "The chain of {} records is unbroken. Keep its seal away from this machine, and give it as --seal next "
      "time:\n{}\n",
      trail.records - trail.unchained, trail.seal);
}

void run_site_audit(const SiteAuditArguments& arguments) {
  const Kit kit = Kit::load(arguments.site.kit);
  kit.require(kit.identity.role == Role::site, "a site's");
  const std::filesystem::path workspace = arguments.site.workspace_folder();
  const OutputGuard guard("site audit", {workspace}, arguments.overwrite);
  if (!arguments.csv.empty()) guard.check(arguments.csv);
  Outflow outflow;
  std::string csv = audit_csv_header;
  AuditTrail trail = read_audit_trail(workspace, arguments.seal, [&](const Json& record) {
    if (!arguments.job.empty() && text_in(record, "job") != arguments.job) return;
    const JobOutflow* job = outflow.add(record);
    if (const auto departure = job != nullptr && !arguments.csv.empty() ? Departure::of(record) : std::nullopt)
      csv += audit_csv_line(record, *job, *departure);
  });
  if (!arguments.job.empty() && outflow.jobs().empty() && trail.faults.empty())
    throw InputError(fmt::format("the audit log has no job \"{}\"; without --job, it lists all", arguments.job));
  if (!arguments.csv.empty()) {
    write_file(arguments.csv, csv, 0600);
    guard.mark(arguments.csv);
  }
  Budgets limits;
  try {
    limits = SiteConfig::load(arguments.site.config_file("site.yml")).policy.privacy_budget;
  } catch (const InputError& error) {
    trail.notes.push_back(fmt::format("No budget is shown, since the site's settings have a fault: {}", error.what()));
  }
  const Json budgets = budgets_json(limits, workspace, kit.identity.name, trail);
  const std::string failure = trail.faults.empty() ? "" : "the site's records are not whole, so more may have left";
  if (arguments.json) {
    Json jobs = Json::array();
    std::ranges::transform(outflow.jobs(), std::back_inserter(jobs), outflow_json);
    return print_json_and_fail({{"site", kit.identity.name},
                                {"jobs", jobs},
                                {"budgets", budgets},
                                {"records", trail.records},
                                {"unchained", trail.unchained},
                                {"seal", trail.seal},
                                {"faults", trail.faults},
                                {"notes", trail.notes}},
                               failure);
  }
  fmt::print("What has left {} for the project's server, by job. Times are in UTC.\n\n", kit.identity.name);
  if (outflow.jobs().empty()) fmt::print("No job has come here.\n\n");
  std::ranges::for_each(outflow.jobs(), print_outflow);
  for (const auto& [dataset, budget] : budgets.items())
    fmt::print("The privacy budget of {} is epsilon {:g}{}. All jobs have spent {:.4g}, and {:.4g} is left.{}\n",
               printable(dataset), budget["epsilon"].get<double>(), budget.contains("unit") ? " for one record" : "",
               budget["spent"].get<double>(), budget["left"].get<double>(),
               budget.contains("meaning") ? " The budget's promise: " + text_in(budget, "meaning") : "");
  if (!arguments.seal.empty() && trail.faults.empty())
    fmt::print("The log is unchanged up to the seal that you gave.\n");
  print_trail(trail);
  if (!failure.empty()) throw Error(failure);
}

}  // namespace

void add_site_audit(CLI::App& site) {
  const auto [command, arguments] =
      add_command(site, "audit", "Show what has left this site, when and for whom", run_site_audit);
  arguments.site.add_to(command, "site.yml");
  command.add_option("--job", arguments.job, "Only this job")->type_name("ID");
  command.add_option("--csv", arguments.csv, "Also write a line for each thing that left")->type_name("FILE");
  command
      .add_option("--seal", arguments.seal, "Check that the log is unchanged up to a seal that this command once gave")
      ->type_name("DIGEST");
  add_overwrite_option(command, arguments.overwrite);
  add_json_option(command, arguments.json);
}

}  // namespace muster::cli
