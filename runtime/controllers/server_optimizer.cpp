#include "server_optimizer.hpp"

#include <cmath>

#include <fmt/format.h>

#include <muster/text.hpp>

namespace muster::controllers {

std::vector<const Tensor*> trainable(const Payload& model, Context& context) {
  std::vector<std::string> buffers = context.model().buffers(context);
  std::ranges::copy(context.job().buffers, std::back_inserter(buffers));
  std::ranges::copy(context.job().frozen, std::back_inserter(buffers));
  std::vector<const Tensor*> tensors;
  for (const Tensor& tensor : model.tensors)
    if (is_floating(tensor.dtype()) && !matches_any(buffers, tensor.name())) tensors.push_back(&tensor);
  return tensors;
}

ServerOptimizer::ServerOptimizer(Options& options) : schedule_(options) {
  const std::vector<std::string> names{"sgd", "adam", "yogi", "adagrad", "adadelta", "rmsprop"};
  const std::string name = options.choice("type", names, "the rule for each step");
  type_ = static_cast<Type>(std::ranges::find(names, name) - names.begin());
  const bool unit_rate = type_ == Type::sgd || type_ == Type::adadelta;
  rate_ = options.get("lr", unit_rate ? 1.0 : 0.01, "the learning rate; by default 0.01 for all but sgd and adadelta",
                      at_least(0));
  constexpr Range share{.min = 0, .max = 0.999999};
  if (type_ == Type::sgd)
    keep_first_ = options.get("momentum", 0.0, "for sgd, the share of the last step that is kept", share);
  if (type_ == Type::sgd)
    nesterov_ = options.optional<bool>("nesterov", "uses Nesterov's momentum, for sgd").value_or(false);
  if (nesterov_ && keep_first_ == 0) options.reject("nesterov", "\"nesterov\" needs a \"momentum\"");
  if (type_ == Type::adadelta)
    keep_first_ = keep_second_ = options.get("rho", 0.9, "for adadelta, the decay of both means", share);
  if (type_ == Type::rmsprop)
    keep_second_ = options.get("alpha", 0.99, "for rmsprop, the decay of the mean square", share);
  if (type_ == Type::adam || type_ == Type::yogi) {
    const auto betas = options.get<std::vector<double>>("betas", {0.9, 0.99},
                                                        "for adam and yogi, the decay of the two moments", share);
    if (betas.size() != 2) options.reject("betas", "\"betas\" must be two numbers");
    keep_first_ = betas[0];
    keep_second_ = betas[1];
  }
  if (type_ != Type::sgd)
    epsilon_ = options.get("eps", type_ == Type::adadelta ? 1e-6 : 1e-3,
                           "for all but sgd, a small number that is added to the divisor", above(0));
}

double ServerOptimizer::change(double gradient, double& first, double& second, const Corrections& corrections) const {
  const double square = gradient * gradient;
  if (type_ == Type::sgd) {
    first = (keep_first_ * first) + gradient;
    return -(nesterov_ ? gradient + (keep_first_ * first) : first);
  }
  if (type_ == Type::adagrad)
    second += square;
  else if (type_ == Type::yogi)
    second -= second == square ? 0 : std::copysign((1 - keep_second_) * square, second - square);
  else
    second = std::lerp(square, second, keep_second_);
  if (type_ == Type::adagrad || type_ == Type::rmsprop) return -gradient / (std::sqrt(second) + epsilon_);
  if (type_ == Type::adadelta) {
    const double step = gradient * std::sqrt(first + epsilon_) / std::sqrt(second + epsilon_);
    first = std::lerp(step * step, first, keep_first_);
    return -step;
  }
  first = std::lerp(gradient, first, keep_first_);
  return -first / corrections.first / (std::sqrt(std::max(second, 0.0) / corrections.second) + epsilon_);
}

Payload ServerOptimizer::step(const Payload& model, const Payload& aggregate, Context& context) const {
  const std::string key = fmt::format("server optimizer {}", context.task().controller);
  const Payload before = context.load_state(key).value_or(Payload{.samples = 0});
  const auto moments = before.by_name();
  Payload after{.samples = before.samples + 1};
  const Corrections corrections{1 - std::pow(keep_first_, after.samples), 1 - std::pow(keep_second_, after.samples)};
  const double rate = schedule_.rate(rate_, context.task());
  // Plain descent has no moments, and so nothing to store at each commit.
  const bool remembers = type_ != Type::sgd || keep_first_ > 0;

  const auto targets = aggregate.by_name();
  Payload stepped;
  for (const Tensor* tensor : trainable(model, context)) {
    const Tensor* earlier = moments.contains(tensor->name()) ? moments.at(tensor->name()) : nullptr;
    // Each value's two moments lie side by side.
    Tensor pairs =
        Tensor::allocate(tensor->name(), DType::f32, {remembers ? static_cast<std::int64_t>(tensor->size()) : 0, 2});
    std::vector<double> block;
    std::size_t done = 0;
    stepped.tensors.push_back(
        combine(*tensor, *targets.at(tensor->name()), [&](std::span<double> values, std::span<const double> target) {
          block.assign(2 * values.size(), 0);
          if (earlier != nullptr) earlier->read(done, block);
          for (std::size_t i = 0; i < values.size(); ++i)
            values[i] += rate * change(values[i] - target[i], block[2 * i], block[(2 * i) + 1], corrections);
          if (remembers) pairs.write(done, block);
          done += block.size();
        }));
    if (!stepped.tensors.back().finite())
      throw RoundFailed(
          fmt::format("the server optimizer's step makes tensor \"{}\" infinite; lower its rate", tensor->name()));
    if (remembers) after.tensors.push_back(std::move(pairs));
  }
  if (remembers) context.save_state(key, std::move(after));
  return apply_update(aggregate, stepped);
}

}  // namespace muster::controllers
