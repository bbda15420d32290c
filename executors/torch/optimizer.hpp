#pragma once

#include <functional>

#include <ATen/core/Tensor.h>

#include <muster/options.hpp>

namespace muster::torch_module {

/// The trainer's section `optimizer`, under PyTorch's names and defaults.
class Optimizer {
 public:
  explicit Optimizer(Options& options);

  double rate() const { return rate_; }
  /// A new optimizer, as a function that takes one step by the parameters' gradients.
  std::function<void()> make(const std::vector<at::Tensor>& parameters, double rate) const;

 private:
  std::string type_;
  double rate_;
  double weight_decay_;
  double momentum_ = 0;
  bool nesterov_ = false;
  double alpha_ = 0;
  std::vector<double> betas_;
  double epsilon_ = 0;
};

}  // namespace muster::torch_module
