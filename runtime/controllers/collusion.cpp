#include "collusion.hpp"

#include <cmath>

#include <muster/text.hpp>

namespace muster::controllers {

Collusion::Collusion(Options& options)
    : alie_(options.choice("type", {"attack.alie", "attack.ipm"},
                           "the honest mean plus tau deviations, or minus tau times that mean") == "attack.alie"),
      tau_(options.get("tau", alie_ ? 1.5 : 2.0, "the strength; 2 by default for attack.ipm")),
      sites_(options.required<std::vector<std::string>>("sites", "the hostile sites, as names or globs")) {
  options.names_sites("sites", sites_);
}

/// `honest` has each tensor with whether it is a difference.
Tensor Collusion::forge(const Tensor& base, const std::vector<std::pair<const Tensor*, bool>>& honest) const {
  std::size_t first = 0;
  return combine(base, base, [&](std::span<double> mean, std::span<const double> model) {
    std::ranges::fill(mean, 0);
    std::vector<double> spread(mean.size());
    std::vector<double> values(mean.size());
    double count = 0;
    for (const auto& [tensor, is_difference] : honest) {
      tensor->read(first, values);
      ++count;
      for (std::size_t i = 0; i < values.size(); ++i) {
        const double gap = values[i] - (is_difference ? 0 : model[i]) - mean[i];
        mean[i] += gap / count;
        spread[i] += gap * gap * (count - 1) / count;
      }
    }
    for (std::size_t i = 0; i < values.size(); ++i)
      mean[i] = alie_ ? mean[i] + (tau_ * std::sqrt(spread[i] / std::max(count - 1, 1.0))) : -tau_ * mean[i];
    first += values.size();
  });
}

void Collusion::apply(const Payload& model, std::vector<Result>& results) const {
  std::map<std::string_view, std::vector<std::pair<const Tensor*, bool>>> honest;
  for (const Result& result : results)
    for (const Tensor& tensor : matches_any(sites_, result.site) ? std::span<const Tensor>() : result.payload.tensors)
      honest[tensor.name()].emplace_back(&tensor, result.payload.kind == PayloadKind::weight_diff);
  Payload forged;
  for (const Tensor& base : model.tensors)
    if (is_floating(base.dtype())) forged.tensors.push_back(forge(base, honest[base.name()]));
  for (Result& result : results) {
    if (!matches_any(sites_, result.site)) continue;
    result.payload = apply_update(result.payload, forged);
    result.payload.kind = PayloadKind::weight_diff;
  }
}

}  // namespace muster::controllers
