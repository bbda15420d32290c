#include "site/release/privacy_guard.hpp"

namespace muster {
namespace {

/// For the budget of `dataset`, or with none for the demand for secure aggregation.
[[noreturn]] void refuse(const std::string& what, const std::string& dataset) {
  throw PolicyRefusal(
      dataset.empty() ? fmt::format("the site requires secure aggregation, which does not cover {}", what)
                      : fmt::format("the dataset \"{}\" has a privacy budget, which cannot cover {}", dataset, what));
}

std::string result_of(const std::string& task) { return fmt::format("the result of the task \"{:.200}\"", task); }

}  // namespace

const Filter* PrivacyGuard::noise_for(const std::string& task) const {
  const Filter* strongest = nullptr;
  for (const Filter* filter : host_.filters(FilterPoint::result_leaving_site, task, site_))
    if (const auto noise = filter->noise(); noise && (strongest == nullptr || noise->mu < strongest->noise()->mu))
      strongest = filter;
  return strongest;
}

std::string PrivacyGuard::budgeted() const {
  if (policy_.privacy_budget.empty()) return "";
  for (const std::string& dataset : host_.datasets_used())
    if (policy_.privacy_budget.contains(dataset)) return dataset;
  return "";
}

void PrivacyGuard::check_terms(const SitePolicy& policy, const JobTerms& terms, const std::string& site,
                               const std::string& budgeted) {
  if (budgeted.empty() && !policy.require_secure_aggregation) return;
  for (const auto& [type, secure, tasks] : terms.controllers) {
    for (const auto& [task, asked] : tasks) {
      const bool cannot_be_noised = asked.release == ReleaseKind::sum || asked.release == ReleaseKind::summary;
      if (asked.release == ReleaseKind::own_model || (cannot_be_noised && !budgeted.empty()))
        refuse(fmt::format("{}, which asks for {}", type, describe(*asked.release)), budgeted);
    }
    if (policy.require_secure_aggregation && !secure) refuse(type + " without secure_aggregation", "");
  }
  for (const auto& [helper, asked_of] : terms.helpers)
    if (asked_of.empty() || asked_of == site) refuse(helper.sends, budgeted);
}

void PrivacyGuard::check_job() const {
  for (const std::string& dataset : host_.datasets_used()) policy_.check_dataset(dataset);
  const std::string dataset = budgeted();
  check_terms(policy_, terms_, site_, dataset);
  if (dataset.empty()) return;
  for (const JobTerms::ControllerTerms& controller : terms_.controllers)
    for (const auto& [task, asked] : controller.tasks)
      if (asked.release == ReleaseKind::update && host_.executor(task) != nullptr && noise_for(task) == nullptr)
        refuse(
            "updates without noise; add a filter for differential privacy to the job's site.task_result_filters "
            "(`muster components filter` lists them)",
            dataset);
}

ReleaseKind PrivacyGuard::release_of(const Payload& result, const TaskInfo& task) const {
  if (result.kind == PayloadKind::metrics) return ReleaseKind::evaluation;
  const Executor& executor = *host_.executor(task.name);
  const auto declared = executor.releases(task.name);
  if (result.kind == PayloadKind::custom)
    return (declared ? declared == ReleaseKind::summary : executor.summarizes(task.name)) ? ReleaseKind::summary
                                                                                          : ReleaseKind::sum;
  const bool own = declared == ReleaseKind::own_model || terms_.asked_for(task) == ReleaseKind::own_model;
  return own ? ReleaseKind::own_model : ReleaseKind::update;
}

void PrivacyGuard::require_masks(ReleaseKind release, const std::string& task, int controller) const {
  if (release != ReleaseKind::evaluation && policy_.require_secure_aggregation && !terms_.secure_for(controller))
    refuse(result_of(task) + ", which the job does not mask", "");
}

PrivacyGuard::Protection PrivacyGuard::screen(Payload& result, const TaskInfo& task) const {
  const std::string dataset = budgeted();
  const ReleaseKind release = release_of(result, task);
  if (release == ReleaseKind::evaluation) {
    if (dataset.empty() && !policy_.require_secure_aggregation) return {release};
    if (!result.tensors.empty() && !Tally::of(result))
      refuse(result_of(task.name) + ", whose tensors are no update", dataset);
    // An evaluation's histograms say far more of single samples than its metrics do.
    result.tensors.clear();
    return {release};
  }
  require_masks(release, task.name, task.controller);
  const Filter* noise = noise_for(task.name);
  if (release == ReleaseKind::sum || release == ReleaseKind::summary) {
    if (!dataset.empty()) refuse(result_of(task.name) + ", which is no update", dataset);
    if (noise != nullptr)
      throw PolicyRefusal(
          fmt::format("{} cannot add noise to {}, which is no update", host_.type_of(*noise), result_of(task.name)));
    return {release};
  }
  if (dataset.empty()) return {release, noise != nullptr ? noise->noise() : std::nullopt};
  if (release == ReleaseKind::own_model) refuse("a request for the site's own model", dataset);
  if (noise == nullptr) refuse(result_of(task.name) + ", to which no filter adds noise", dataset);
  std::erase_if(result.tensors, [&](const Tensor& tensor) {
    if (!is_floating(tensor.dtype())) result.withheld.push_back(tensor.name());
    return !is_floating(tensor.dtype());
  });
  return {release, noise->noise()};
}

}  // namespace muster
