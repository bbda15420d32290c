#include <cmath>

#include <muster/privacy.hpp>

#include "filters.hpp"

namespace muster::filters {
namespace {

/// Lets `change` rewrite the update, block by block. The result keeps its kind, and each value is rounded once.
Payload rewrite_update(const Payload& model, Payload result, const std::function<void(std::span<double>)>& change) {
  const bool weights = result.kind == PayloadKind::weights;
  const auto bases = model.by_name();
  for (Tensor& tensor : result.tensors) {
    if (!is_floating(tensor.dtype())) continue;
    tensor = combine(tensor, *bases.at(tensor.name()), [&](std::span<double> values, std::span<const double> base) {
      // The norm leaves out the places of the model's infinities, so nothing of the site's may leave there.
      std::ranges::transform(values, base, values.begin(), [&](double value, double from) {
        return std::isinf(from) ? 0 : value - (weights ? from : 0);
      });
      change(values);
      if (weights) std::ranges::transform(values, base, values.begin(), std::plus());
    });
  }
  return result;
}

class GaussianDp final : public Filter {
 public:
  explicit GaussianDp(Options& options)
      : clip_(options.required<double>("clip", "the largest L2 norm that an update may have",
                                       {.min = 1e-12, .max = 1e12})) {
    const auto epsilon = options.optional<double>(
        "epsilon", "the privacy cost of each result; or give noise_multiplier", {.min = 1e-6, .max = 1e9});
    const auto multiplier = options.optional<double>(
        "noise_multiplier", "the noise's deviation over `clip`, in place of epsilon", {.min = 1e-6, .max = 1e9});
    noise_.delta =
        options.get("delta", 1e-5, "the chance that epsilon does not hold", {.min = least_delta, .max = 0.5});
    if (epsilon && multiplier) options.reject("noise_multiplier", "give \"epsilon\" or \"noise_multiplier\", not both");
    // Left out of a section, the option is reported as missing together with any misspelling of it.
    if (!epsilon && !multiplier)
      options.required<double>("epsilon", "the privacy cost of each result; or give noise_multiplier");
    noise_.mu = epsilon ? gaussian_mu(*epsilon, noise_.delta) : 1 / multiplier.value_or(1);
  }

  bool works_at(FilterPoint point) const override { return point == FilterPoint::result_leaving_site; }
  std::optional<GaussianNoise> noise() const override { return noise_; }

  Payload process(Payload payload, Context& context) override {
    if (!holds_model(payload)) return payload;
    const double factor = clip_ / std::max(clip_, finite_norm(*context.task_data(), payload));
    return rewrite_update(*context.task_data(), std::move(payload), [&](std::span<double> values) {
      for (double& value : values) value *= factor;
      add_noise(values, clip_ / noise_.mu, context);
    });
  }

 private:
  double clip_;
  GaussianNoise noise_;
};

class Percentile final : public Filter {
 public:
  explicit Percentile(Options& options)
      : percentile_(options.get("percentile", 10.0, "changes under this percentile of their magnitudes become zero",
                                {.min = 0, .max = 100})),
        gamma_(options.get("gamma", 0.01, "the largest magnitude kept", above(0))) {}

  bool works_at(FilterPoint point) const override { return point == FilterPoint::result_leaving_site; }
  bool protects_updates() const override { return true; }

  Payload process(Payload payload, Context& context) override {
    if (!holds_model(payload)) return payload;
    const Payload& model = *context.task_data();
    finite_norm(model, payload);
    std::vector<double> magnitudes;
    rewrite_update(model, payload, [&](std::span<double> values) {
      std::ranges::transform(values, std::back_inserter(magnitudes), [](double value) { return std::abs(value); });
    });
    if (magnitudes.empty()) return payload;
    // The percentile lies between two ranks, and only those from the upper one on are not under it.
    const auto first_kept =
        magnitudes.begin() + std::lround(std::ceil(percentile_ * static_cast<double>(magnitudes.size() - 1) / 100));
    std::ranges::nth_element(magnitudes, first_kept);
    return rewrite_update(model, std::move(payload), [&](std::span<double> values) {
      for (double& value : values) value = std::abs(value) < *first_kept ? 0 : std::clamp(value, -gamma_, gamma_);
    });
  }

 private:
  double percentile_;
  double gamma_;
};

}  // namespace

void add_privacy(Registry& registry) {
  registry.add<GaussianDp>("gaussian_dp", "Clips the update and adds Gaussian noise, for differential privacy.");
  registry.add<Percentile>("percentile",
                           "Drops the update's smallest values and clips the rest. It guarantees nothing.");
}

}  // namespace muster::filters
