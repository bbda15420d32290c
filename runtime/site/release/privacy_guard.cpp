#include "site/release/privacy_guard.hpp"

#include <algorithm>

#include <fmt/format.h>

#include <muster/text.hpp>

#include "core/learning/score_table.hpp"
#include "muster/privacy.hpp"

namespace muster {
namespace {

constexpr auto leaving = FilterPoint::result_leaving_site;

std::string result_of(const std::string& task) { return fmt::format("the result of the task \"{:.200}\"", task); }

const Filter& filter_of(const ComponentHost::Built& built) { return static_cast<const Filter&>(*built.component); }

/// A summary that scores several splits has a tally for each, under that split's own prefix.
bool is_part_of_a_tally(const Tensor& tensor) {
  return matches_any({fmt::format("{}*", tally_prefix), fmt::format("{}*/{}*", scores_prefix, tally_prefix)},
                     tensor.name());
}

bool holds_more_than_a_tally(const Payload& result) {
  return std::ranges::any_of(result.tensors,
                             [](const Tensor& tensor) { return !tensor.name().starts_with(tally_prefix); });
}

constexpr bool is_sum_or_summary(std::optional<ReleaseKind> kind) {
  return kind == ReleaseKind::sum || kind == ReleaseKind::summary;
}

}  // namespace

Demand Demand::of(const SitePolicy& policy, const std::vector<std::string>& datasets) {
  Demand demand{.masks = policy.require_secure_aggregation.has_value()};
  for (const std::string& dataset : datasets) {
    const auto budget = policy.privacy_budget.find(dataset);
    if (budget == policy.privacy_budget.end()) continue;
    if (demand.budgeted.empty()) demand.budgeted = dataset;
    (budget->second.by_record ? demand.by_record : demand.by_site) = true;
  }
  return demand;
}

void Demand::refuse(const std::string& what) const {
  if (!budgeted.empty())
    throw PolicyRefusal(fmt::format("the dataset \"{}\" has a privacy budget, which cannot cover {}", budgeted, what));
  throw PolicyRefusal(noise ? "the site imposes noise, which cannot cover " + what
                            : "the site requires secure aggregation, which does not cover " + what);
}

PrivacyGuard::PrivacyGuard(const SitePolicy& policy, const JobSpec& job, const ComponentHost& host,
                           const std::string& site)
    : policy_(policy),
      silent_(policy),
      terms_(job.terms),
      host_(host),
      site_(site),
      allowed_(policy.tasks, host.catalog()),
      peers_(policy, job, site, host.catalog()) {
  silent_.share_points = silent_.share_logs = false;
  for (const FilterPoint point : {FilterPoint::data_reaching_site, leaving}) {
    for (const ComponentHost::Built& filter : host.filters(point)) {
      if (!filter.entry->imposed) continue;
      scopes_.try_emplace(filter.entry, filter.entry->tasks, host.catalog());
      imposes_noise_ = imposes_noise_ || (point == leaving && filter_of(filter).noise());
    }
  }
}

void PrivacyGuard::count_as_read(const std::set<std::string>& datasets) {
  for (const std::string& dataset : datasets) {
    try {
      policy_.check_dataset(dataset);
    } catch (const PolicyRefusal& refusal) {
      throw PolicyRefusal(
          fmt::format("the job goes on from state that was made from a dataset, and {}", refusal.what()));
    }
  }
  const std::scoped_lock lock(mutex_);
  behind_state_.insert(datasets.begin(), datasets.end());
}

std::vector<std::string> PrivacyGuard::datasets() const {
  const std::vector<std::string> used = host_.datasets_used();
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> all;
  std::ranges::set_union(used, behind_state_, std::back_inserter(all));
  return all;
}

Demand PrivacyGuard::demand() const {
  Demand demand = Demand::of(policy_, policy_.privacy_budget.empty() ? std::vector<std::string>() : datasets());
  demand.noise = imposes_noise_;
  return demand;
}

ProtectsRecords::Cover PrivacyGuard::cover(const std::string& task) const {
  const auto* executor = dynamic_cast<const ProtectsRecords*>(host_.executor(task));
  return executor != nullptr ? executor->cover(task) : ProtectsRecords::Cover::none;
}

bool PrivacyGuard::has_bare_updates(bool reports) const {
  for (int controller = 0; controller < std::ssize(terms_.controllers); ++controller) {
    for (const auto& [name, asked] : terms_.controllers[controller].tasks) {
      const TaskInfo task{name, controller};
      const auto kind = host_.executor(name) != nullptr ? expected(task) : std::nullopt;
      // A baseline that may travel is trained by the job's own trainer.
      if (!kind || !is_model(*kind) || asked.by_site == BySite::if_allowed || is_barred(task)) continue;
      if (cover(name) == ProtectsRecords::Cover::noise || (reports && cover(name) == ProtectsRecords::Cover::reported))
        continue;
      if (noise_in(filters(leaving, name, kind)) == nullptr) return true;
    }
  }
  return false;
}

bool PrivacyGuard::keeps_metrics(const std::string& task) const {
  return demand().by_record && cover(task) != ProtectsRecords::Cover::noise;
}

void PrivacyGuard::check_terms(const JobTerms& terms, const std::string& site, const Demand& demand) {
  if (!demand.any()) return;
  for (const JobTerms::ControllerTerms& controller : terms.controllers) {
    bool only_evaluates = controller.tasks_are_known();
    for (const auto& [task, asked] : controller.tasks) {
      only_evaluates = only_evaluates && asked.release == ReleaseKind::evaluation;
      if (asked.by_site == BySite::always && demand.masks && controller.secure)
        Demand{.masks = true}.refuse(controller.type + " with figures by site; take out \"by_site\", or the term site");
      if (!asked.release || (asked.release == ReleaseKind::own_model && asked.by_site == BySite::if_allowed)) continue;
      const std::string what = fmt::format("{}, which asks for {}", controller.type, describe(*asked.release));
      if (asked.release == ReleaseKind::own_model && (demand.masks || !demand.budgeted.empty()))
        Demand{.budgeted = demand.budgeted, .masks = demand.masks}.refuse(what);
      if (is_sum_or_summary(asked.release) && demand.needs_noise()) demand.refuse(what);
    }
    if (demand.masks && !controller.secure && !only_evaluates)
      Demand{.masks = true}.refuse(
          controller.type +
          " without secure_aggregation; give that controller the option, as in \"secure_aggregation: {threshold: 3}\"");
  }
  // Only a helper's executor can tell whether it adds noise.
  if (demand.record_noise_suffices() && !demand.masks) return;
  for (const auto& [helper, asked_of] : terms.helpers)
    if (asked_of.empty() || asked_of == site) demand.refuse(helper.sends);
}

void PrivacyGuard::check_own_filters() const {
  for (const ComponentEntry* filter : host_.filters_for_other_sites())
    if (filter->imposed)
      throw PolicyRefusal(
          fmt::format("the site's own filter {} would do nothing, since its \"sites\" does not name {}; "
                      "take that key out of site.yml",
                      filter->type(), site_));
  std::vector<std::string> tasks;
  for (const JobTerms::ControllerTerms& controller : terms_.controllers)
    std::ranges::copy(std::views::keys(controller.tasks), std::back_inserter(tasks));
  // A policy outlives any one job, so it may name tasks that this one lacks, unless they look like slips.
  for (const auto& [filter, scope] : scopes_) {
    if (std::ranges::any_of(tasks, [&scope](const std::string& task) { return scope.names(task); })) continue;
    for (const std::string& name : filter->tasks)
      if (const std::string meant = nearest_spelling(name, tasks);
          !meant.empty() && !is_glob(name) && host_.catalog().usual_releases(name).empty())
        throw PolicyRefusal(
            fmt::format("the site's own filter {} is for the task \"{}\"; did you mean \"{}\"? If not, "
                        "write \"{}*\" in site.yml",
                        filter->type(), name, meant, name));
  }
}

void PrivacyGuard::check_job() const {
  check_own_filters();
  for (const std::string& dataset : datasets()) policy_.check_dataset(dataset);
  // Each result is still held to the policy as it leaves.
  if (!policy_.only_scores) check_terms(terms_, site_, demand());
  for (const auto& [helper, asked_of] : terms_.helpers)
    if (!policy_.only_scores && (asked_of.empty() || asked_of == site_) && keeps_metrics(helper.name))
      demand().refuse(helper.sends);
  peers_.check_job();
  for (int controller = 0; controller < std::ssize(terms_.controllers); ++controller)
    for (const auto& [task, asked] : terms_.controllers[controller].tasks) check_task({task, controller});
}

void PrivacyGuard::check_task(const TaskInfo& task) const {
  const auto kind = host_.executor(task.name) != nullptr ? expected(task) : std::nullopt;
  if (!kind || keeps_own_figures(task) || is_barred(task)) return;
  check_release(task.name, *kind);
  if (is_sum_or_summary(kind)) screen_other_tensors(task.name, *kind, true);
  const Demand demand = this->demand();
  if (!is_model(*kind) || !demand.needs_noise()) return;
  const Chain chain = filters(leaving, task.name, kind);
  const bool covered = cover(task.name) != ProtectsRecords::Cover::none;
  if (noise_in(chain) == nullptr && demand.record_noise_suffices()) {
    if (!covered) demand.refuse("updates without noise; give the trainer the option \"dp_sgd\", with an epsilon");
    return;
  }
  if (noise_in(chain) == nullptr && cover(task.name) == ProtectsRecords::Cover::noise)
    demand.refuse(
        "noise that hides single records and not the whole site; only a budget with \"unit: record\" takes that");
  if (noise_in(chain) == nullptr)
    demand.refuse(
        "updates without noise; add a filter for differential privacy to the job's site.task_result_filters "
        "(`muster components filter` lists them)");
  const double mu = filter_of(*noise_in(chain)).noise()->mu;
  for (const std::string& dataset : datasets())
    if (const auto budget = policy_.privacy_budget.find(dataset); budget != policy_.privacy_budget.end())
      if (const double cost = gaussian_epsilon(budget->second.by_record ? 2 * mu : mu, budget->second.delta);
          cost > budget->second.epsilon * budget_margin)
        throw PolicyRefusal(
            fmt::format("the privacy budget of the dataset \"{}\" would be exceeded by a single update: it is "
                        "epsilon {:g}, and one costs {:.4g}; add more noise",
                        dataset, budget->second.epsilon, cost));
}

std::optional<ReleaseKind> PrivacyGuard::expected(const TaskInfo& task) const {
  const auto declared = host_.executor(task.name)->releases(task.name);
  const auto asked = terms_.asked_for(task);
  return !declared || (declared == ReleaseKind::update && asked == ReleaseKind::own_model) ? asked : declared;
}

bool PrivacyGuard::is_barred(const TaskInfo& task) const {
  if (!policy_.only_scores) return false;
  if (std::ranges::any_of(terms_.helpers, [&](const auto& helper) { return helper.task.name == task.name; }))
    return true;
  // Which controller a task names is the server's word, so any that would allow it will do.
  bool is_known = false;
  for (const JobTerms::ControllerTerms& controller : terms_.controllers) {
    if (!controller.tasks.contains(task.name)) continue;
    if (!is_for_training(task.name, controller.tasks.at(task.name))) return false;
    is_known = true;
  }
  return is_known;
}

bool PrivacyGuard::keeps_own_figures(const TaskInfo& task) const {
  if (task.controller < 0 || task.controller >= std::ssize(terms_.controllers)) return false;
  const auto& tasks = terms_.controllers[task.controller].tasks;
  if (!tasks.contains(task.name) || tasks.at(task.name).by_site != BySite::if_allowed) return false;
  if (tasks.at(task.name).release == ReleaseKind::own_model && (!policy_.share_local_models || demand().any()))
    return true;
  return !policy_.share_site_estimates || policy_.require_secure_aggregation;
}

ReleaseKind PrivacyGuard::release_of(const Payload& result, const TaskInfo& task) const {
  const Executor& executor = *host_.executor(task.name);
  const auto declared = executor.releases(task.name);
  if (result.kind == PayloadKind::metrics)
    return declared == ReleaseKind::summary && holds_more_than_a_tally(result) ? ReleaseKind::summary
                                                                               : ReleaseKind::evaluation;
  if (result.kind == PayloadKind::custom)
    return (declared ? declared == ReleaseKind::summary : executor.summarizes(task.name)) ? ReleaseKind::summary
                                                                                          : ReleaseKind::sum;
  const bool own = declared == ReleaseKind::own_model || terms_.asked_for(task) == ReleaseKind::own_model;
  return own ? ReleaseKind::own_model : ReleaseKind::update;
}

void PrivacyGuard::check_release(const std::string& task, ReleaseKind kind) const {
  policy_.check_task(task);
  for (const std::string& dataset : policy_.dataset_rules.empty() ? std::vector<std::string>() : datasets())
    policy_.check_release(dataset, kind, task);
  const auto refuse = [&](const char* key) {
    throw PolicyRefusal(
        fmt::format("the task \"{:.200}\" would release {}, which is not what policy.{} of site.yml means by "
                    "that name; bind the task to its usual executor",
                    task, describe(kind), key));
  };
  if (!allowed_.allows(task, kind)) refuse("tasks");
  for (const ComponentHost::Built& filter : host_.filters(leaving)) {
    if (!filter.entry->imposed || !filter_of(filter).protects_updates() || is_model(kind)) continue;
    if (const TaskScope& scope = scopes_.at(filter.entry); scope.names(task) && !scope.allows(task, kind))
      refuse("task_result_filters");
  }
}

PrivacyGuard::Chain PrivacyGuard::filters(FilterPoint point, const std::string& task,
                                          std::optional<ReleaseKind> kind) const {
  Chain chain;
  std::ranges::copy_if(host_.filters(point), std::back_inserter(chain), [&](const ComponentHost::Built& filter) {
    if (filter.entry->takes(task)) return true;
    if (!filter.entry->imposed || !kind) return false;
    return scopes_.at(filter.entry).covers(*kind) ||
           (is_model(*kind) && point == leaving && filter_of(filter).protects_updates());
  });
  return chain;
}

const ComponentHost::Built* PrivacyGuard::noise_in(const Chain& chain) {
  const ComponentHost::Built* strongest = nullptr;
  for (const ComponentHost::Built& filter : chain)
    if (const auto noise = filter_of(filter).noise();
        noise && (strongest == nullptr || noise->mu < filter_of(*strongest).noise()->mu))
      strongest = &filter;
  return strongest;
}

void PrivacyGuard::require_masks(ReleaseKind kind, const std::string& task, int controller) const {
  if (kind != ReleaseKind::evaluation && policy_.require_secure_aggregation && !terms_.secure_for(controller))
    Demand{.masks = true}.refuse(result_of(task) + ", which the job does not mask");
}

void PrivacyGuard::screen_other_tensors(const std::string& task, ReleaseKind kind, bool described) const {
  const Demand demand = this->demand();
  if (demand.needs_noise()) demand.refuse(result_of(task) + ", which is no update");
  if (demand.masks && !described)
    demand.refuse(result_of(task) + ", of which its executor does not declare what it releases");
  // A helper's result is one that the job's author did not ask for, and that the site's filters were never about.
  if (described && std::ranges::any_of(terms_.helpers, [&](const auto& helper) { return helper.task.name == task; }))
    return;
  for (const ComponentHost::Built& filter : host_.filters(leaving)) {
    if (!filter.entry->imposed || !filter_of(filter).protects_updates()) continue;
    if (const TaskScope& scope = scopes_.at(filter.entry); !described || scope.names(task) || scope.covers(kind))
      throw PolicyRefusal(fmt::format(
          "the site imposes {}, which cannot protect {}, since that is no update{}", filter.entry->type(),
          result_of(task),
          described ? "; to allow it, the site lists only the tasks that train under that filter's \"tasks\"" : ""));
  }
}

std::optional<GaussianNoise> PrivacyGuard::screen(Payload& result, ReleaseKind kind, const TaskInfo& task,
                                                  const Chain& chain, bool covered) const {
  check_release(task.name, kind);
  const Demand demand = this->demand();
  const ComponentHost::Built* noise = noise_in(chain);
  const bool suffices = covered && demand.record_noise_suffices();
  if (demand.by_record) result.weight.reset();
  if (demand.by_record && result.kind != PayloadKind::metrics) result.metrics.clear();
  if (result.kind == PayloadKind::metrics) {
    if (demand.by_record && !covered) demand.refuse(result_of(task.name) + ", which has no noise");
    if (suffices && demand.by_record && !demand.masks) return std::nullopt;
    if (holds_more_than_a_tally(result)) {
      if (demand.any()) demand.refuse(result_of(task.name) + ", whose tensors are no update");
      screen_other_tensors(task.name, kind, kind == ReleaseKind::summary);
    }
    // An evaluation's histograms say far more of single samples than its metrics do.
    if (demand.any()) result.tensors.clear();
    return std::nullopt;
  }
  require_masks(kind, task.name, task.controller);
  if (!is_model(kind)) {
    if (demand.any()) std::erase_if(result.tensors, is_part_of_a_tally);
    if (noise != nullptr && demand.budgeted.empty())
      throw PolicyRefusal(
          fmt::format("{} cannot add noise to {}, which is no update", noise->entry->type(), result_of(task.name)));
    screen_other_tensors(task.name, kind, is_sum_or_summary(expected(task)) || kind == ReleaseKind::summary);
    return std::nullopt;
  }
  if (kind == ReleaseKind::own_model && !demand.budgeted.empty()) demand.refuse("a request for the site's own model");
  if (demand.needs_noise()) {
    if (noise == nullptr && !suffices)
      demand.refuse(result_of(task.name) +
                    (demand.record_noise_suffices()
                         ? ", for which no noise was reported; a script reports it with muster.client.opacus.patch"
                         : ", to which no filter adds noise"));
    std::erase_if(result.tensors, [&](const Tensor& tensor) {
      if (!is_floating(tensor.dtype())) result.withheld.push_back(tensor.name());
      return !is_floating(tensor.dtype());
    });
  }
  return noise != nullptr ? filter_of(*noise).noise() : std::nullopt;
}

}  // namespace muster
