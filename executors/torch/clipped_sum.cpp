#include "clipped_sum.hpp"

#include <numbers>
#include <set>

#include <fmt/format.h>
#include <torch/csrc/autograd/autograd.h>

namespace muster::torch_module {
namespace {

/// By Box and Muller's transform, in blocks that fit the cache. A radius comes from 63 bits, so that its tail reaches
/// 9.4 deviations.
at::Tensor gaussian_noise(std::int64_t count, double deviation, const Context& context) {
  constexpr std::int64_t block = 8192;
  const std::int64_t pairs = (count + 1) / 2;
  const at::Tensor noise = at::empty({2, pairs}, at::kFloat);
  std::vector<std::int64_t> radius_bits;
  std::vector<std::int32_t> angle_bits;
  for (std::int64_t first = 0; first < pairs; first += block) {
    const std::int64_t size = std::min(block, pairs - first);
    radius_bits.resize(size);
    angle_bits.resize(size);
    context.secure_random(std::as_writable_bytes(std::span(radius_bits)));
    context.secure_random(std::as_writable_bytes(std::span(angle_bits)));
    at::Tensor radii = at::from_blob(radius_bits.data(), {size}, at::kLong).to(at::kFloat);
    radii.abs_().add_(0.5).mul_(0x1p-63).log_().mul_(-2).sqrt_().mul_(deviation);
    at::Tensor angles = at::from_blob(angle_bits.data(), {size}, at::kInt).to(at::kFloat);
    angles.mul_(std::numbers::pi * 0x1p-31);
    noise[0].narrow(0, first, size).copy_(angles.cos().mul_(radii));
    noise[1].narrow(0, first, size).copy_(angles.sin_().mul_(radii));
  }
  return noise.view(-1).narrow(0, 0, count);
}

at::Tensor squared_norms(const at::Tensor& rows) { return at::linalg_vector_norm(rows.flatten(1), 2, {1}).square_(); }

/// Returns the square of each record's norm. Where it works out the records' gradients for that, they replace the
/// factors, as a `left` of one position.
at::Tensor measure(GradientFactors& part) {
  auto& [parameter, left, right] = part;
  const std::int64_t positions = left.size(1);
  if (!right.defined()) {
    if (positions > 1) left = left.sum(1, true);
    return squared_norms(left);
  }
  if (positions == 1) return squared_norms(left) * squared_norms(right);
  // Storing a value and reading it twice takes about as long as this many products.
  constexpr std::int64_t cost_of_storing = 16;
  if (positions * positions * (left.size(2) + right.size(2)) < cost_of_storing * parameter.numel())
    return (left.bmm(left.mT()) * right.bmm(right.mT())).sum({1, 2}).clamp_min_(0);
  left = left.mT().bmm(std::exchange(right, {})).view({left.size(0), 1, -1});
  return squared_norms(left);
}

}  // namespace

ClippedSum::ClippedSum(const torch::nn::Module& module, const Parameters& trained) {
  std::set<const void*> tapped;
  for (const auto& [name, layer] : module.named_modules("", false).pairs()) {
    if (layer->is_training() && !layer->buffers(false).empty())
      throw InputError(fmt::format(
          "dp_sgd cannot train the layer \"{}\", since BatchNorm mixes records; give torch.unet \"norm: group\", or "
          "torch.resnet \"features: frozen\"",
          name));
    auto* tap = dynamic_cast<Tap*>(layer.get());
    if (tap == nullptr || std::ranges::none_of(layer->parameters(), &at::Tensor::requires_grad)) continue;
    tap->listens = true;
    taps_.push_back(tap);
    for (const at::Tensor& parameter : layer->parameters()) tapped.insert(parameter.unsafeGetTensorImpl());
  }
  for (const auto& [name, values] : trained) {
    if (!tapped.contains(values.unsafeGetTensorImpl()))
      throw InputError(
          fmt::format("dp_sgd cannot find each record's gradient of \"{}\"; use a built-in model's layers, "
                      "or a script with muster.client.opacus",
                      name));
    sums_[values.unsafeGetTensorImpl()].first = values;
  }
}

void ClippedSum::begin(double clip, double multiplier, double divisor, const Context& context) {
  clip_ = clip;
  divisor_ = divisor;
  for (auto& [parameter, sum] : std::views::values(sums_))
    sum = gaussian_noise(parameter.numel(), multiplier * clip / divisor, context).to(parameter.device());
}

std::int64_t ClippedSum::add(const at::Tensor& loss, std::int64_t records) {
  std::vector<at::Tensor> outputs;
  for (Tap* tap : taps_) {
    if (tap->last_output._version() != tap->output_version)
      throw Error("dp_sgd cannot train a model that changes a trained layer's output in place");
    outputs.push_back(std::exchange(tap->last_output, {}));
  }
  // Asked for these alone, the backward pass skips the parameters' own gradients.
  const std::vector<at::Tensor> slopes = torch::autograd::grad({loss}, outputs);
  const at::NoGradGuard no_gradients;
  std::int64_t held = 0;
  LayerFactors parts;
  at::Tensor squares = at::zeros({records}, loss.options());
  for (std::size_t place = 0; place < taps_.size(); ++place) {
    for (GradientFactors& part : taps_[place]->factors(slopes[place])) {
      for (at::Tensor* factor : {&part.left, &part.right}) {
        if (!factor->defined()) continue;
        *factor = factor->reshape({records, -1, factor->size(2)});
        held += factor->numel();
      }
      squares += measure(part);
      held += part.right.defined() ? 0 : part.left.numel();
      parts.push_back(std::move(part));
    }
  }
  at::Tensor weights = (squares.rsqrt() * clip_).clamp_max_(1).div_(divisor_).view({-1, 1, 1});
  // A record whose gradient overflows must add nothing, or a NaN in the sum would show that it is there.
  const at::Tensor unusable = squares.isfinite().logical_not_().view({-1, 1, 1});
  const bool any_unusable = unusable.any().item<bool>();
  const auto usable = [&](const at::Tensor& values) { return any_unusable ? values.masked_fill(unusable, 0) : values; };
  weights = usable(weights);
  for (const auto& [parameter, left, right] : parts) {
    const at::Tensor& sum = sums_.at(parameter.unsafeGetTensorImpl()).second;
    if (right.defined())
      sum.view({left.size(2), right.size(2)})
          .addmm_((usable(left) * weights).flatten(0, 1).t(), usable(right).flatten(0, 1));
    else
      sum.addmv_(usable(left).flatten(1).t(), weights.view(-1));
  }
  return held;
}

void ClippedSum::finish() {
  for (const auto& [parameter, sum] : std::views::values(sums_)) {
    const auto sizes = parameter.sizes();
    parameter.mutable_grad() = parameter.dim() == 4
                                   ? sum.view({sizes[0], sizes[2], sizes[3], sizes[1]}).permute({0, 3, 1, 2})
                                   : sum.view(sizes);
  }
}

}  // namespace muster::torch_module
