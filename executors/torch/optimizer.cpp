#include "optimizer.hpp"

#include <torch/optim/adagrad.h>
#include <torch/optim/adam.h>
#include <torch/optim/adamw.h>
#include <torch/optim/rmsprop.h>
#include <torch/optim/sgd.h>

namespace muster::torch_module {

Optimizer::Optimizer(Options& options)
    : type_(options.choice("type", {"sgd", "adam", "adamw", "rmsprop", "adagrad"},
                           "adam and adamw take `betas`, rmsprop `alpha` and `momentum`, and all but sgd `eps`")),
      rate_(options.get("lr", type_.starts_with("adam") ? 0.001 : 0.01,
                        "the learning rate; 0.001 by default for adam and adamw", at_least(0))),
      weight_decay_(
          options.get("weight_decay", type_ == "adamw" ? 0.01 : 0.0, "0.01 by default for adamw", at_least(0))) {
  constexpr Range share{.min = 0, .max = 0.999999};
  if (type_ == "sgd" || type_ == "rmsprop") momentum_ = options.get("momentum", 0.0, "for sgd and rmsprop", share);
  if (type_ == "sgd") nesterov_ = options.get("nesterov", false, "for sgd with momentum");
  if (nesterov_ && momentum_ == 0) options.reject("nesterov", "\"nesterov\" needs a \"momentum\"");
  if (type_ == "rmsprop") alpha_ = options.get("alpha", 0.99, "the decay of the mean square", share);
  if (type_.starts_with("adam")) {
    betas_ = options.get<std::vector<double>>("betas", {0.9, 0.999}, "the decay of the two moments", share);
    if (betas_.size() != 2) options.reject("betas", "\"betas\" must be two numbers");
  }
  if (type_ != "sgd")
    epsilon_ = options.get("eps", type_ == "adagrad" ? 1e-10 : 1e-8, "added to the divisor", above(0));
}

std::function<void()> Optimizer::make(const std::vector<at::Tensor>& parameters, double rate) const {
  namespace optim = torch::optim;
  std::shared_ptr<optim::Optimizer> made;
  const auto adaptive = [this](auto options) { return options.weight_decay(weight_decay_).eps(epsilon_); };
  if (type_ == "sgd")
    made = std::make_shared<optim::SGD>(
        parameters, optim::SGDOptions(rate).momentum(momentum_).nesterov(nesterov_).weight_decay(weight_decay_));
  else if (type_ == "adam")
    made = std::make_shared<optim::Adam>(parameters, adaptive(optim::AdamOptions(rate).betas({betas_[0], betas_[1]})));
  else if (type_ == "adamw")
    made =
        std::make_shared<optim::AdamW>(parameters, adaptive(optim::AdamWOptions(rate).betas({betas_[0], betas_[1]})));
  else if (type_ == "rmsprop")
    made = std::make_shared<optim::RMSprop>(parameters,
                                            adaptive(optim::RMSpropOptions(rate).alpha(alpha_).momentum(momentum_)));
  else
    made = std::make_shared<optim::Adagrad>(parameters, adaptive(optim::AdagradOptions(rate)));
  return [made] { made->step(); };
}

}  // namespace muster::torch_module
