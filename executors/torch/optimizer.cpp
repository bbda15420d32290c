#include "optimizer.hpp"

#include <fmt/format.h>
#include <torch/optim/adagrad.h>
#include <torch/optim/adam.h>
#include <torch/optim/adamw.h>
#include <torch/optim/rmsprop.h>
#include <torch/optim/sgd.h>

#include <muster/torch.hpp>

namespace muster::torch_module {
namespace {

using ParameterState = std::unique_ptr<torch::optim::OptimizerParamState>;

/// Where an optimizer keeps what it remembers of one parameter.
struct Fields {
  std::int64_t* steps;
  std::vector<at::Tensor*> moments;
};

template <class State>
State& made_if_null(ParameterState& state) {
  if (!state) state = std::make_unique<State>();
  return static_cast<State&>(*state);
}

Fields fields_of(const std::string& type, ParameterState& state) {
  namespace optim = torch::optim;
  const auto of_adam = [](auto& own) { return Fields{&own.step(), {&own.exp_avg(), &own.exp_avg_sq()}}; };
  if (type == "adam") return of_adam(made_if_null<optim::AdamParamState>(state));
  if (type == "adamw") return of_adam(made_if_null<optim::AdamWParamState>(state));
  if (type == "sgd") return {nullptr, {&made_if_null<optim::SGDParamState>(state).momentum_buffer()}};
  if (type == "rmsprop") {
    auto& own = made_if_null<optim::RMSpropParamState>(state);
    return {&own.step(), {&own.square_avg(), &own.momentum_buffer()}};
  }
  auto& own = made_if_null<optim::AdagradParamState>(state);
  return {&own.step(), {&own.sum()}};
}

}  // namespace

Optimizer::Optimizer(Options& options)
    : type_(options.choice("type", {"sgd", "adam", "adamw", "rmsprop", "adagrad"},
                           "the rule for each step, as in PyTorch")),
      rate_(options.get("lr", type_.starts_with("adam") ? 0.001 : 0.01,
                        "the learning rate; 0.001 by default for adam and adamw", at_least(0))),
      weight_decay_(options.get("weight_decay", type_ == "adamw" ? 0.01 : 0.0,
                                "pulls the weights towards zero; 0.01 by default for adamw", at_least(0))) {
  constexpr Range share{.min = 0, .max = 0.999999};
  if (type_ == "sgd" || type_ == "rmsprop")
    momentum_ = options.get("momentum", 0.0, "for sgd and rmsprop, the share of the last step that is kept", share);
  if (type_ == "sgd") nesterov_ = options.get("nesterov", false, "uses Nesterov's momentum, for sgd");
  if (nesterov_ && momentum_ == 0) options.reject("nesterov", "\"nesterov\" needs a \"momentum\"");
  if (type_ == "rmsprop") alpha_ = options.get("alpha", 0.99, "for rmsprop, the decay of the mean square", share);
  if (type_.starts_with("adam")) {
    betas_ = options.get<std::vector<double>>("betas", {0.9, 0.999}, "for adam and adamw, the decay of the two moments",
                                              share);
    if (betas_.size() != 2) options.reject("betas", "\"betas\" must be two numbers");
  }
  if (type_ != "sgd")
    epsilon_ = options.get("eps", type_ == "adagrad" ? 1e-10 : 1e-8,
                           "for all but sgd, a small number that is added to the divisor", above(0));
}

std::shared_ptr<torch::optim::Optimizer> Optimizer::make(const std::vector<at::Tensor>& parameters, double rate) const {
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
  return made;
}

Payload Optimizer::moments(torch::optim::Optimizer& made, const Parameters& parameters) const {
  Payload saved{.meta = {{"type", type_}}};
  for (const auto& [name, values] : parameters) {
    const auto state = made.state().find(values.unsafeGetTensorImpl());
    if (state == made.state().end()) continue;
    const Fields fields = fields_of(type_, state->second);
    saved.meta["steps/" + name] = fields.steps != nullptr ? *fields.steps : 0;
    for (std::size_t i = 0; i < fields.moments.size(); ++i)
      if (fields.moments[i]->defined())
        saved.tensors.push_back(torch_bridge::copy(fmt::format("{}/{}", i, name), *fields.moments[i]));
  }
  return saved;
}

void Optimizer::restore(torch::optim::Optimizer& made, const Parameters& parameters, const Payload& moments) const {
  // A clone of a job may have another optimizer.
  if (get<std::string>(moments.meta, "type") != type_) return;
  const auto saved = moments.by_name();
  for (const auto& [name, values] : parameters) {
    if (!moments.meta.contains("steps/" + name)) continue;
    const Fields fields = fields_of(type_, made.state()[values.unsafeGetTensorImpl()]);
    if (fields.steps != nullptr) *fields.steps = get<std::int64_t>(moments.meta, "steps/" + name);
    for (std::size_t i = 0; i < fields.moments.size(); ++i) {
      const auto found = saved.find(fmt::format("{}/{}", i, name));
      *fields.moments[i] = found == saved.end() ? at::zeros_like(values)
                                                : torch_bridge::view(*found->second).to(values.options(), false, true);
    }
  }
}

}  // namespace muster::torch_module
