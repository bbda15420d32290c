#pragma once

#include <map>

#include <muster/context.hpp>

#include "optimizer.hpp"
#include "tapped_layers.hpp"

namespace muster::torch_module {

/// The sum of the records' gradients, each clipped to an L2 norm, plus Gaussian noise. It takes one backward pass, and
/// stores a record's gradient only for the layers where that is cheaper than doing without.
class ClippedSum {
 public:
  /// Throws InputError if a layer mixes records, or if one of `trained` is in no Tapped layer.
  ClippedSum(const torch::nn::Module& module, const Parameters& trained);

  /// Starts from noise alone. The norm is `clip`, the noise has the deviation `multiplier` times that, and all is
  /// divided by `divisor`.
  void begin(double clip, double multiplier, double divisor, const Context& context);
  /// `loss` is the sum of the rows' losses in the last forward pass. Those rows are `records` runs of equal length.
  /// Returns how many values it has had to hold.
  std::int64_t add(const at::Tensor& loss, std::int64_t records);
  /// Makes the sums the parameters' gradients.
  void finish();

 private:
  std::vector<Tap*> taps_;
  /// By parameter: itself, and its sum in the order of GradientFactors.
  std::map<const void*, std::pair<at::Tensor, at::Tensor>> sums_;
  double clip_ = 1;
  double divisor_ = 1;
};

}  // namespace muster::torch_module
