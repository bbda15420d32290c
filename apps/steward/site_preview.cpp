#include "steward/site_preview.hpp"

#include <ranges>

#include <fmt/format.h>

#include <muster/scoring.hpp>
#include <muster/text.hpp>

#include "core/job/task_context.hpp"
#include "site/release/plugin_report.hpp"
#include "site/release/release_plan.hpp"
#include "site/worker/dataset_watch.hpp"

namespace muster {
namespace {

/// Holds the columns that the job's tasks name against the entries of the datasets that they would read.
void check_columns(const JobSpec& job, const SitePolicy& policy, ComponentHost& host, const std::string& site) {
  TaskContext context(host);
  const auto check = [&](const std::string& task, const std::vector<std::string>& columns, const std::string& asker) {
    const ComponentEntry* executor = job.executor_of(task, site);
    if (executor == nullptr || executor->dataset().empty()) return;
    // A script reads a table in its own way.
    const ComponentType* type = host.catalog().find_loaded(executor->kind, executor->type());
    if (type == nullptr || type->traits.reads_own_files) return;
    try {
      for (const std::string& column : columns) context.dataset(executor->dataset()).check_column(column);
    } catch (const InputError& error) {
      throw PolicyRefusal(fmt::format("{} needs a column that it cannot have: the dataset \"{}\" {}", asker,
                                      executor->dataset(), error.what()));
    }
  };
  for (const JobTerms::ControllerTerms& controller : job.terms.controllers) {
    const auto* scorer = dynamic_cast<const ScoresModels*>(controller.built.get());
    for (const auto& [task, asked] : controller.tasks) {
      if (policy.only_scores && is_for_training(task, asked)) continue;
      check(task, controller.reads_columns() ? asked.columns : job.data.columns, controller.type);
      if (scorer != nullptr) check(task, scorer->scoring().columns(), controller.type);
    }
  }
  for (const JobTerms::Helper& helper : job.terms.helpers)
    if (!policy.only_scores) check(helper.task.name, job.data.columns, "the job");
}

void require_datasets(const SiteConfig& config, const ComponentHost& host) {
  const auto known = std::views::transform(config.own.datasets, &ComponentEntry::id);
  for (const std::string& dataset : host.datasets_used())
    if (std::ranges::count(known, dataset) == 0)
      throw PolicyRefusal(
          fmt::format("the site has no dataset \"{}\"{}", dataset, suggest(dataset, {known.begin(), known.end()})));
}

}  // namespace

std::vector<std::string> preview_releases(const SiteConfig& config, const JobSpec& job, const JobCode& code,
                                          const std::string& site, Catalog& catalog) {
  if (!job.sites.allows(site)) throw PolicyRefusal(fmt::format("the job's sites.only leaves out {}", site));
  SitePolicy policy = config.policy;
  policy.only_scores = is_external(job, site, config, catalog);
  policy.check_job(job, site);
  PluginReport(job, "check", nullptr).add(site, catalog, {});
  ComponentHost host(config.host_for(job, "check", site), catalog);
  std::vector<std::string> sentences = describe_releases(policy, job, host, site);
  require_datasets(config, host);
  check_columns(job, policy, host, site);
  if (const auto replaced = host.replaced_options(); !replaced.empty())
    sentences.push_back(fmt::format("The site uses its own value, and not the job's, for {}, and tells the server so.",
                                    list_names({replaced.begin(), replaced.end()})));
  if (!code.files.empty())
    sentences.push_back(fmt::format(
        "The job carries code ({}){}", list_names(code.files, 3),
        config.resources.sandbox
            ? ". It runs in a sandbox, with no network and no data but the job's datasets, so all that it sends passes "
              "the above. It can still write data into its results."
            : ", which can read the site's data and send it anywhere. Nothing above binds it."));
  return sentences;
}

void print_releases(const std::string& site, const std::vector<std::string>& sentences) {
  fmt::print("What would leave {}:\n", printable(site));
  for (const std::string& sentence : sentences) fmt::print("- {}\n", printable(sentence));
}

}  // namespace muster
