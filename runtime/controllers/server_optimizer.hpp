#pragma once

#include <muster/plugin.hpp>
#include <muster/schedule.hpp>

namespace muster::controllers {

/// Takes the negated aggregate update as a gradient, and steps the trainable parameters by it.
class ServerOptimizer {
 public:
  explicit ServerOptimizer(Options& options);

  /// `aggregate`, with each trainable tensor replaced by the step from `model`.
  Payload step(const Payload& model, const Payload& aggregate, Context& context) const;

 private:
  enum class Type { sgd, adam, yogi, adagrad, adadelta, rmsprop };
  struct Corrections {
    double first;
    double second;
  };

  /// The change of one value at a rate of 1. It updates the value's two moments.
  double change(double gradient, double& first, double& second, const Corrections& corrections) const;

  Type type_;
  double rate_;
  /// How much of the first and of the second moment is kept from step to step.
  double keep_first_ = 0;
  double keep_second_ = 0;
  double epsilon_ = 0;
  bool nesterov_ = false;
  Schedule schedule_;
};

/// An aggregator, and then the server optimizer's step.
class Stepping final : public Aggregator {
 public:
  Stepping(Aggregator& rule, const std::optional<ServerOptimizer>& optimizer) : rule_(rule), optimizer_(optimizer) {}

  Payload aggregate(const Payload& model, const std::vector<Result>& results, Context& context) override {
    Payload next = rule_.aggregate(model, results, context);
    return optimizer_ ? optimizer_->step(model, next, context) : next;
  }
  bool takes_wide_model() const override { return rule_.takes_wide_model(); }

 private:
  Aggregator& rule_;
  const std::optional<ServerOptimizer>& optimizer_;
};

/// The model's floating tensors that are neither buffers nor frozen.
std::vector<const Tensor*> trainable(const Payload& model, Context& context);

}  // namespace muster::controllers
