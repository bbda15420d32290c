#include "site/site_policy.hpp"

#include <fmt/format.h>

#include <muster/controller.hpp>
#include <muster/privacy.hpp>
#include <muster/text.hpp>

namespace muster {
namespace {

void require(const SitePolicy::Names& allowed, const std::string& name, const char* what, const char* key) {
  if (!matches_any(allowed, name))
    throw PolicyRefusal(fmt::format("{} \"{:.200}\" is not in policy.{} of site.yml", what, name, key));
}

std::optional<MaskDemand> read_mask_demand(Options& policy) {
  const char* key = "require_secure_aggregation";
  const char* help = "lets results leave only under masks, so that the server learns only a sum over several sites";
  if (!policy.is_mapping(key)) {
    try {
      return policy.get(key, false, help) ? std::optional(MaskDemand()) : std::nullopt;
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}; it can also be a mapping, as in {{threshold: 3}}", error.what()));
    }
  }
  Options& entry = policy.section(key, help);
  MaskDemand demand{
      entry.optional<std::size_t>("threshold", "the fewest sites in a sum",
                                  {.min = 2, .max = SecureAggregation::max_sites}),
      entry.get<SitePolicy::Names>("peers", {"*"}, "the sites or organisations that count toward the threshold")};
  if (demand.peers.empty())
    entry.reject("peers", "with no \"peers\", no sum could ever satisfy the site; leave the key out to count all");
  return demand;
}

Budgets read_budgets(Options& policy) {
  Budgets budgets;
  Options* by_dataset = policy.optional_section(
      "privacy_budget", "the differential privacy that all jobs together may spend, by dataset");
  for (const std::string& dataset : by_dataset != nullptr ? by_dataset->keys() : SitePolicy::Names()) {
    if (!by_dataset->is_mapping(dataset))
      by_dataset->reject(
          dataset,
          "a budget has a dataset's name and then its epsilon, as in \"privacy_budget: {retina: {epsilon: 8}}\"");
    Options& entry = by_dataset->section(dataset, "that dataset's budget");
    budgets[dataset] = {
        entry.required<double>("epsilon", "the most that may be spent; a smaller epsilon is stricter", at_least(0)),
        entry.get("delta", 1e-5, "the chance that epsilon does not hold", {.min = least_delta, .max = 0.5}),
        entry.choice("unit", {"site", "record"}, "what is hidden: the whole dataset, or any one record") == "record"};
  }
  return budgets;
}

/// In the order of ReleaseKind.
SitePolicy::Names release_names() { return {"update", "own_model", "sum", "summary", "evaluation"}; }

DatasetRules read_rules(Options& entry) {
  DatasetRules rules;
  rules.submitters =
      entry.get("submitters", rules.submitters, "the admins whose jobs may read the dataset, as names or globs");
  rules.orgs = entry.get("orgs", rules.orgs, "the organisations that those admins must belong to");
  const auto listed =
      entry.optional<SitePolicy::Names>("releases",
                                        "the kinds of result that may be made from the dataset: update, own_model, "
                                        "sum, summary or evaluation; by default, all");
  if (!listed) return rules;
  rules.releases.emplace();
  const SitePolicy::Names known = release_names();
  for (const std::string& name : *listed) {
    const auto found = std::ranges::find(known, name);
    if (found == known.end())
      entry.reject("releases", fmt::format("there is no kind of result \"{}\"{}", name, suggest(name, known)));
    rules.releases->insert(static_cast<ReleaseKind>(found - known.begin()));
  }
  return rules;
}

}  // namespace

std::vector<Identity> signers_of(const OpenedBundle& job) {
  std::vector<Identity> signers{job.signer};
  std::ranges::transform(job.retuners, std::back_inserter(signers), &OpenedBundle::Retuner::signer);
  return signers;
}

SitePolicy SitePolicy::read(Options& policy) {
  SitePolicy read;
  read.clinical =
      policy.choice("profile", {"standard", "clinical"},
                    "clinical means approval: manual, min_count: 10, sandbox: true and share_points: false, "
                    "unless those keys say otherwise") == "clinical";
  if (read.clinical) {
    read.min_count = 10;
    read.share_points = false;
  }
  read.manual_approval = policy.choice("approval", read.clinical ? Names{"manual", "auto"} : Names{"auto", "manual"},
                                       "with manual, each job waits for `muster site approve`") == "manual";
  for (const auto& [dataset, entry] : policy.named_sections("dataset_rules", "who may use each dataset, and for what"))
    read.dataset_rules[dataset] = read_rules(*entry);
  read.submitters = policy.get("submitters", read.submitters, "the admins whose jobs run here, as names or globs");
  read.orgs = policy.get("orgs", read.orgs, "the organisations that those admins must belong to");
  read.components = policy.get("components", read.components, "the types of component that a job may use here");
  read.tasks = policy.get("tasks", read.tasks, "the tasks that the site takes");
  read.datasets = policy.get("datasets", read.datasets, "the datasets that jobs may read");
  const Names levels{"cause", "none", "full"};
  read.share_errors = static_cast<ErrorSharing>(
      std::ranges::find(levels, policy.choice("share_errors", levels, "what the server is told of a failure")) -
      levels.begin());
  read.share_logs = policy.get("share_logs", read.share_logs, "sends what components and scripts write to the log");
  read.share_points = policy.get("share_points", read.share_points,
                                 "sends the points of curves that components and scripts report as they train");
  read.share_metrics = policy.get("share_metrics", read.share_metrics, "sends losses and the scores of models");
  read.share_site_estimates =
      policy.get("share_site_estimates", read.share_site_estimates, "lets a regression show this site's own estimates");
  read.share_local_models = policy.get("share_local_models", read.share_local_models,
                                       "lets the model that it trains as a baseline be scored at other sites");
  read.min_count =
      policy.get("min_count", read.min_count, "the fewest rows that a figure may come from", {.min = 1, .max = 1e9});
  read.require_secure_aggregation = read_mask_demand(policy);
  read.privacy_budget = read_budgets(policy);
  return read;
}

void SitePolicy::check_signer(const Identity& signer, const std::string& role) const {
  require(submitters, signer.name, role.c_str(), "submitters");
  require(orgs, signer.org, (role + "'s organisation").c_str(), "orgs");
}

void SitePolicy::check_signers(const OpenedBundle& job) const {
  check_signer(job.signer);
  for (const OpenedBundle::Retuner& retuner : job.retuners) check_signer(retuner.signer, "a retune's signer");
}

void SitePolicy::check_job(const JobSpec& job, const std::string& site) const {
  if (job.model) require(components, job.model->type(), "the type", "components");
  for (const auto* entries :
       {&job.site.actors, &job.site.data_filters, &job.site.result_filters, &job.site.handlers, &job.site.shared}) {
    for (const ComponentEntry& entry : *entries) {
      if (!matches_any(entry.sites, site)) continue;
      require(components, entry.type(), "the type", "components");
      if (entry.setting->find("dataset") != nullptr) check_dataset(entry.dataset());
      // An external site is not given all of its executors' tasks. Those that it gets are checked as they come.
      for (const std::string& task : only_scores ? Names() : entry.tasks)
        if (entry.kind == ComponentKind::executor && !is_glob(task)) check_task(task);
    }
  }
}

void SitePolicy::check_task(const std::string& task) const { require(tasks, task, "the task", "tasks"); }

std::string SitePolicy::objection_to(const std::string& dataset) const {
  if (const auto budget = privacy_budget.find(dataset); budget != privacy_budget.end() && budget->second.epsilon <= 0)
    return fmt::format("the dataset \"{}\" has a privacy budget of 0, so no job may read it", dataset);
  const auto rules = dataset_rules.find(dataset);
  for (const Identity& signer : rules != dataset_rules.end() ? std::span(signers) : std::span<const Identity>()) {
    const bool named = matches_any(rules->second.submitters, signer.name);
    if (!named || !matches_any(rules->second.orgs, signer.org))
      return fmt::format("the dataset \"{}\" is not open to {} \"{}\" (policy.dataset_rules.{}.{} of site.yml)",
                         dataset, named ? "the organisation" : "the admin", named ? signer.org : signer.name, dataset,
                         named ? "orgs" : "submitters");
  }
  return "";
}

void SitePolicy::check_dataset(const std::string& dataset) const {
  require(datasets, dataset, "the dataset", "datasets");
  if (const std::string objection = objection_to(dataset); !objection.empty()) throw PolicyRefusal(objection);
}

void SitePolicy::check_release(const std::string& dataset, ReleaseKind kind, const std::string& task) const {
  const auto rules = dataset_rules.find(dataset);
  if (rules == dataset_rules.end() || !rules->second.releases || rules->second.releases->contains(kind)) return;
  throw PolicyRefusal(fmt::format(
      "the task \"{:.200}\" would release {}, and policy.dataset_rules.{}.releases of site.yml does not list \"{}\"",
      task, describe(kind), dataset, release_names().at(static_cast<std::size_t>(kind))));
}

bool SitePolicy::allows_dataset(const std::string& dataset) const {
  return matches_any(datasets, dataset) && objection_to(dataset).empty();
}

SitePolicy::Names SitePolicy::demands(const Names& of_datasets) const {
  Names words = imposed_filters;
  if (require_secure_aggregation) words.emplace_back("masks");
  for (const std::string& dataset : of_datasets)
    if (const auto budget = privacy_budget.find(dataset); budget != privacy_budget.end())
      words.push_back((budget->second.by_record ? "record budget " : "budget ") + dataset);
  return words;
}

std::string SitePolicy::shared(const std::string& cause) const {
  return share_errors == ErrorSharing::none ? "the cause is in the site's own log (policy.share_errors)" : cause;
}

}  // namespace muster
