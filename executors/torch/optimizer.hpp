#pragma once

#include <functional>

#include <ATen/core/Tensor.h>

#include <muster/options.hpp>

namespace torch::optim {
class Optimizer;
}

namespace muster::torch_module {

using Parameters = std::vector<std::pair<std::string, at::Tensor>>;

/// The trainer's section `optimizer`, under PyTorch's names and defaults.
class Optimizer {
 public:
  explicit Optimizer(Options& options);

  double rate() const { return rate_; }
  std::shared_ptr<torch::optim::Optimizer> make(const std::vector<at::Tensor>& parameters, double rate) const;
  /// What one that `make` has given remembers of its steps, and the way back.
  Payload moments(torch::optim::Optimizer& made, const Parameters& parameters) const;
  void restore(torch::optim::Optimizer& made, const Parameters& parameters, const Payload& moments) const;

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
