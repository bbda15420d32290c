#include "site/release/privacy_guard.hpp"

namespace muster {
namespace {

/// For the budget of `dataset`, or with none for the demand for secure aggregation.
[[noreturn]] void refuse(const std::string& what, const std::string& dataset) {
  throw PolicyRefusal(
      dataset.empty() ? fmt::format("the site requires secure aggregation, which does not cover {}", what)
                      : fmt::format("the dataset \"{}\" has a privacy budget, which cannot cover {}", dataset, what));
}

}  // namespace

std::optional<GaussianNoise> PrivacyGuard::noise_for(const std::string& task) const {
  std::optional<GaussianNoise> strongest;
  for (const Filter* filter : run_.filters(FilterPoint::result_leaving_site, task, site_))
    if (const auto noise = filter->noise(); noise && (!strongest || noise->mu < strongest->mu)) strongest = noise;
  return strongest;
}

std::string PrivacyGuard::budgeted() const {
  if (policy_.privacy_budget.empty()) return "";
  for (const std::string& dataset : run_.datasets_used())
    if (policy_.privacy_budget.contains(dataset)) return dataset;
  return "";
}

void PrivacyGuard::check_terms(const SitePolicy& policy, const JobTerms& terms, const std::string& budgeted) {
  if (budgeted.empty() && !policy.require_secure_aggregation) return;
  for (const auto& [type, secure] : terms.controllers) {
    if (type == "cross_site_eval") refuse("cross_site_eval, which asks for the site's own model", budgeted);
    if (!budgeted.empty() && type == "boosting") refuse("boosting", budgeted);
    if (policy.require_secure_aggregation && !secure) refuse(type + " without secure_aggregation", "");
  }
  if (terms.pools_statistics)
    refuse("a table's statistics; give each numeric column's under data.statistics", budgeted);
}

void PrivacyGuard::check_job() const {
  check_terms(policy_, terms_, budgeted());
  if (!budgeted().empty() && run_.executor("train") != nullptr && !noise_for("train"))
    refuse("updates without noise; add gaussian_dp to the job's site.task_result_filters", budgeted());
}

PrivacyGuard::Protection PrivacyGuard::screen(Payload& result, const TaskInfo& task) const {
  const std::string dataset = budgeted();
  const bool budget = !dataset.empty();
  const bool demanded = policy_.require_secure_aggregation;
  const std::string subject = fmt::format("the result of the task \"{:.200}\"", task.name);
  if (result.kind == PayloadKind::metrics) {
    if ((budget || demanded) && !result.tensors.empty() && !Tally::of(result))
      refuse(subject + ", whose tensors are no update", dataset);
    // Its histograms say far more of single samples than the metrics do.
    if (budget || demanded) result.tensors.clear();
    return {};
  }
  const bool custom = result.kind == PayloadKind::custom;
  const bool summary = custom && run_.executor(task.name)->summarizes(task.name);
  const bool secure = terms_.secure_for(task.controller).has_value();
  if (demanded && !secure) refuse(subject + ", which the job does not mask", "");
  const Protection protection{custom ? std::nullopt : noise_for(task.name), secure && !summary};
  if (!budget && custom && noise_for(task.name))
    throw PolicyRefusal(fmt::format("gaussian_dp cannot add noise to {}, which is no update", subject));
  if (!budget) return protection;

  if (task.name == "submit_model") refuse("a request for the site's own model", dataset);
  if (!protection.noise)
    refuse(subject + (custom ? ", which is no update" : ", to which no filter adds noise"), dataset);
  std::erase_if(result.tensors, [&](const Tensor& tensor) {
    if (!is_floating(tensor.dtype())) result.withheld.push_back(tensor.name());
    return !is_floating(tensor.dtype());
  });
  return protection;
}

}  // namespace muster
