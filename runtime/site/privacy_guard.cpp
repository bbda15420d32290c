#include "site/privacy_guard.hpp"

namespace muster {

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

void PrivacyGuard::refuse(const std::string& what, bool for_budget) const {
  throw PolicyRefusal(
      for_budget ? fmt::format("the dataset \"{}\" has a privacy budget, which cannot cover {}", budgeted(), what)
                 : fmt::format("the site requires secure aggregation, which does not cover {}", what));
}

void PrivacyGuard::check_job() const {
  const bool budget = !budgeted().empty();
  if (!budget && !policy_.require_secure_aggregation) return;
  for (const auto& [type, secure] : terms_.controllers) {
    if (type == "cross_site_eval") refuse("cross_site_eval, which asks for the site's own model", budget);
    if (budget && type == "boosting") refuse("boosting", true);
    if (policy_.require_secure_aggregation && !secure) refuse(type + " without secure_aggregation", false);
  }
  if (terms_.pools_statistics) refuse("a table's statistics; give each numeric column's under data.statistics", budget);
  if (budget && run_.executor("train") != nullptr && !noise_for("train"))
    refuse("updates without noise; add gaussian_dp to the job's site.task_result_filters", true);
}

PrivacyGuard::Protection PrivacyGuard::screen(Payload& result, const TaskInfo& task) const {
  const bool budget = !budgeted().empty();
  const bool demanded = policy_.require_secure_aggregation;
  const std::string subject = fmt::format("the result of the task \"{:.200}\"", task.name);
  if (result.kind == PayloadKind::metrics) {
    if ((budget || demanded) && !result.tensors.empty() && !Tally::of(result))
      refuse(subject + ", whose tensors are no update", budget);
    // Its histograms say far more of single samples than the metrics do.
    if (budget || demanded) result.tensors.clear();
    return {};
  }
  const bool custom = result.kind == PayloadKind::custom;
  const bool summary = custom && run_.executor(task.name)->summarizes(task.name);
  const bool secure = terms_.secure_for(task.controller).has_value();
  if (demanded && !secure) refuse(subject + ", which the job does not mask", false);
  const Protection protection{custom ? std::nullopt : noise_for(task.name), secure && !summary};
  if (!budget) return protection;

  if (task.name == "submit_model") refuse("a request for the site's own model", true);
  if (!protection.noise) refuse(subject + (custom ? ", which is no update" : ", to which no filter adds noise"), true);
  std::erase_if(result.tensors, [&](const Tensor& tensor) {
    if (!is_floating(tensor.dtype())) result.withheld.push_back(tensor.name());
    return !is_floating(tensor.dtype());
  });
  return protection;
}

}  // namespace muster
