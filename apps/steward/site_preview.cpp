#include "steward/site_preview.hpp"

#include <ranges>

#include <fmt/format.h>

#include <muster/text.hpp>

#include "site/release/plugin_report.hpp"
#include "site/release/release_plan.hpp"
#include "site/worker/dataset_watch.hpp"

namespace muster {

std::vector<std::string> preview_releases(const SiteConfig& config, const JobSpec& job, const JobCode& code,
                                          const std::string& site, Catalog& catalog) {
  if (!job.sites.allows(site)) throw PolicyRefusal(fmt::format("the job's sites.only leaves out {}", site));
  SitePolicy policy = config.policy;
  policy.only_scores = is_external(job, site, config, catalog);
  policy.check_job(job, site);
  PluginReport(job, "check", nullptr).add(site, catalog, {});
  const auto known = std::views::transform(config.own.datasets, &ComponentEntry::id);
  const ComponentHost host(config.host_for(job, "check", site), catalog);
  std::vector<std::string> sentences = describe_releases(policy, job, host, site);
  for (const std::string& dataset : host.datasets_used())
    if (std::ranges::count(known, dataset) == 0)
      sentences.push_back(fmt::format("The site has no dataset \"{}\", so a task that reads it fails.", dataset));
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
