#pragma once

// The layers of the built-in models. Each can say what every single row adds to its gradient, which DP-SGD needs.

#include <vector>

#include <torch/nn/modules/conv.h>
#include <torch/nn/modules/linear.h>
#include <torch/nn/modules/normalization.h>

namespace muster::torch_module {

/// A row's gradient of `parameter` is the sum over its positions, such as pixels, of the outer product of `left` and
/// `right`, or of `left` alone if there is no `right`. Both are [rows, positions, values]. For a parameter of four
/// dimensions, the product has the channels last.
struct GradientFactors {
  at::Tensor parameter;
  at::Tensor left;
  at::Tensor right;
};
using LayerFactors = std::vector<GradientFactors>;

/// For the layer's parameters that are trained. `slope` is the loss's gradient at its output.
LayerFactors factors_of(const torch::nn::LinearImpl& layer, const at::Tensor& input, const at::Tensor& slope);
LayerFactors factors_of(const torch::nn::Conv2dImpl& layer, const at::Tensor& input, const at::Tensor& slope);
LayerFactors factors_of(const torch::nn::ConvTranspose2dImpl& layer, const at::Tensor& input, const at::Tensor& slope);
LayerFactors factors_of(const torch::nn::GroupNormImpl& layer, const at::Tensor& input, const at::Tensor& slope);

class Tap {
 public:
  virtual ~Tap() = default;
  virtual LayerFactors factors(const at::Tensor& slope) const = 0;

  /// While this is set, the layer keeps its last input and output. Its model must not change those in place.
  bool listens = false;
  at::Tensor last_input;
  at::Tensor last_output;
  std::int64_t output_version = 0;
};

template <class Layer>
class Tapped final : public Layer, public Tap {
 public:
  using Layer::Layer;

  at::Tensor forward(
      const at::Tensor& input) {  // NOLINT(bugprone-derived-method-shadowing-base-method): LibTorch's is not virtual
    at::Tensor output = Layer::forward(input);
    if (listens) {
      last_input = input.detach();
      last_output = output;
      output_version = output._version();
    }
    return output;
  }
  LayerFactors factors(const at::Tensor& slope) const override { return factors_of(*this, last_input, slope); }
};

using Dense = Tapped<torch::nn::LinearImpl>;
using Convolution = Tapped<torch::nn::Conv2dImpl>;
using UpConvolution = Tapped<torch::nn::ConvTranspose2dImpl>;
using GroupNorm = Tapped<torch::nn::GroupNormImpl>;

}  // namespace muster::torch_module
