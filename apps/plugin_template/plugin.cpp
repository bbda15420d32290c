#include <muster/plugin.hpp>

namespace {

/// Moves each value of the model part of the way to a target. Your training goes here.
class Approach final : public muster::Executor {
 public:
  explicit Approach(muster::Options& options)
      : target_(options.required<float>("target", "where the values are heading")),
        share_(options.get("share", 0.5F, "how much of the way they go in a round", {.min = 0, .max = 1})) {}

  muster::Payload execute(const std::string& /*task*/, muster::Payload model, muster::Context& /*context*/,
                          const muster::AbortSignal& abort) override {
    for (muster::Tensor& tensor : model.tensors) {
      if (abort.triggered()) break;
      for (float& value : tensor.mutable_values<float>()) value += share_ * (target_ - value);
    }
    model.samples = 100;  // this site's weight in the average
    return model;
  }

 private:
  float target_;
  float share_;
};

/// Keeps each value within a limit.
class Clamp final : public muster::Filter {
 public:
  explicit Clamp(muster::Options& options)
      : limit_(options.required<float>("limit", "the largest magnitude kept", muster::above(0))) {}

  muster::Payload process(muster::Payload payload, muster::Context& /*context*/) override {
    for (muster::Tensor& tensor : payload.tensors)
      for (float& value : tensor.mutable_values<float>()) value = std::clamp(value, -limit_, limit_);
    return payload;
  }

 private:
  float limit_;
};

}  // namespace

MUSTER_PLUGIN(registry) {
  registry.add<Approach>("acme.approach", "Moves the model toward a target.");
  registry.add<Clamp>("acme.clamp", "Keeps each value within a limit.");
}
