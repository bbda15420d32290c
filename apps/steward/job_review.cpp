#include "steward/job_review.hpp"

#include <muster/text.hpp>

#include "core/job/job_traits.hpp"
#include "site/release/privacy_guard.hpp"
#include "site/worker/dataset_watch.hpp"
#include "steward/site_preview.hpp"

namespace muster::cli {
namespace {

/// The datasets that the job's entries name for this site, and those that their components declare.
std::vector<std::string> declared_datasets(const JobSpec& job, const std::string& site, Catalog& catalog) {
  std::set<std::string> names = job.datasets_at(site);
  const SideSpec& side = job.site;
  for (const auto* entries : {&side.actors, &side.data_filters, &side.result_filters, &side.handlers, &side.shared})
    for (const ComponentEntry& entry : *entries)
      if (const auto component = matches_any(entry.sites, site) ? entry.try_build(catalog) : nullptr)
        for (const std::string& name : component->datasets()) names.insert(name);
  return {names.begin(), names.end()};
}

/// Adds the columns that a dataset's entry gives a role in training.
void add_roles(const ComponentEntry& dataset, std::vector<std::string>& columns) {
  for (const char* role : {"label", "weight"})
    if (const Setting* named = dataset.setting->find(role))
      for (const Setting& one : named->items.empty() ? std::list{*named} : named->items)
        columns.push_back(fmt::format("{} (the {})", one.text, role));
}

std::string columns_read(const SiteConfig& config, const JobSpec& job, const std::string& site,
                         const std::vector<std::string>& datasets, Catalog& catalog) {
  const bool is_unbound = std::ranges::any_of(job.site.actors, [&](const ComponentEntry& executor) {
    const ComponentType* type = catalog.find(executor.kind, executor.type());
    return matches_any(executor.sites, site) &&
           (type == nullptr || type->traits.reads_own_files || catalog.plugin_of(executor.type()) != nullptr);
  });
  if (is_unbound) return "any that its script or plugin chooses";
  if (datasets.empty()) return "none";
  std::vector<std::string> columns = job.terms.columns();
  if (std::ranges::all_of(job.terms.controllers, &JobTerms::ControllerTerms::reads_columns))
    return list_names(columns, 1000);
  if (job.data.columns.empty()) return "all, with the labels";
  for (const std::string& column : job.data.columns)
    if (std::ranges::count(columns, column) == 0) columns.push_back(column);
  for (const ComponentEntry& entry : config.own.datasets)
    if (std::ranges::count(datasets, entry.id()) > 0) add_roles(entry, columns);
  return list_names(columns, 1000);
}

}  // namespace

JobReview review_job(SiteConfig config, const OpenedBundle& bundle, const std::filesystem::path& folder,
                     const std::string& site) {
  JobReview review{.has_plugins = exists(folder / "plugins")};
  config.policy.signers = signers_of(bundle);
  try {
    JobSpec job = load_job(folder, bundle.overrides);
    Catalog installed;
    config.code.load_plugins(installed);
    add_traits(job, installed);
    review.datasets = declared_datasets(job, site, installed);
    review.columns = columns_read(config, job, site, review.datasets, installed);
    config.policy.only_scores = is_external(job, site, config, installed);
    config.policy.check_job(job, site);
    for (const std::string& dataset : review.datasets) config.policy.check_dataset(dataset);
    if (!config.policy.only_scores)
      PrivacyGuard::check_terms(job.terms, site, Demand::of(config.policy, review.datasets));
    const JobCode code = code_in(bundle.files);
    try {
      review.releases = preview_releases(config, job, code, site, installed);
    } catch (const UnknownType&) {  // NOLINT(bugprone-empty-catch): it comes with the job's own plugins
    }
    config.policy.check_signers(bundle);
    config.check_origin(bundle.signer, code);
  } catch (const PolicyRefusal& refusal) {
    review.obstacle = refusal.what();
  }
  return review;
}

}  // namespace muster::cli
