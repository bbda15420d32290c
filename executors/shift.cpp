#include <muster/plugin.hpp>

namespace muster::executors {
namespace {

class Shift final : public Executor {
 public:
  explicit Shift(Options& options)
      : add_(options.get("add", 1.0, "what is added to each floating value")),
        samples_(options.get<std::int64_t>("samples", 1, "the sample count that it claims", at_least(0))),
        delay_(options.get("delay", Duration(0), "how long it takes")),
        sends_difference_(options.choice("send", {"weights", "diff"}, "the new model, or its change") == "diff") {
    options.harmless("delay");
  }

  Payload execute(const std::string& /*task*/, Payload data, Context& /*context*/, const AbortSignal& abort) override {
    if (abort.wait_for(delay_)) return {};
    Payload result{.tensors = data.tensors, .samples = samples_};
    for (Tensor& tensor : result.tensors)
      if (is_floating(tensor.dtype())) tensor = shifted(tensor);
    return sends_difference_ ? to_difference(data, std::move(result)) : result;
  }

 private:
  Tensor shifted(const Tensor& tensor) const {
    if (tensor.dtype() != DType::f32) {
      return combine(tensor, tensor, [this](std::span<double> values, std::span<const double>) {
        for (double& value : values) value += add_;
      });
    }
    Tensor sum = Tensor::allocate(tensor.name(), tensor.dtype(), tensor.shape());
    std::ranges::transform(tensor.values<float>(), sum.mutable_values<float>().begin(),
                           [add = add_](float value) { return static_cast<float>(value + add); });
    return sum;
  }

  double add_;
  std::int64_t samples_;
  Duration delay_;
  bool sends_difference_;
};

}  // namespace
}  // namespace muster::executors

MUSTER_PLUGIN(registry) {
  registry.add<muster::executors::Shift>("shift",
                                         "Adds a number to the model, for connection checks, tests and benchmarks.");
}
