#include <random>

#include <muster/plugin.hpp>
#include <muster/text.hpp>

namespace muster::executors {
namespace {

class Shift final : public Executor {
 public:
  explicit Shift(Options& options)
      : add_(options.get("add", 1.0, "what is added to each floating value")),
        samples_(options.get<std::int64_t>("samples", 1, "the sample count that it claims", at_least(0))),
        delay_(options.get("delay", Duration(0), "how long each task takes")),
        send_(
            options.choice("send", {"weights", "diff", "rows"}, "the new model, its change, or the rows that changed")),
        share_(options.get("share", 1.0, "the share of each tensor's rows that it changes, drawn at random",
                           {.min = 0, .max = 1})),
        only_(options.optional<std::vector<std::string>>("tensors",
                                                         "those that it changes, as names or globs; by default, all")) {
    if (only_ && (send_ == "rows" || share_ < 1))
      options.reject("tensors", "\"tensors\" goes with neither \"share\" nor \"send: rows\"");
    options.harmless("delay");
  }

  Payload execute(const std::string& /*task*/, Payload data, Context& context, const AbortSignal& abort) override {
    if (abort.wait_for(delay_)) return {};
    if (send_ == "rows" || share_ < 1) {
      Payload result = shifted_rows(data, context);
      if (send_ == "rows") return result;
      result = to_difference(data, std::move(result));
      return send_ == "diff" ? result : Payload{.tensors = apply_update(data, result).tensors, .samples = samples_};
    }
    Payload result{.tensors = data.tensors, .samples = samples_};
    for (Tensor& tensor : result.tensors)
      if (is_floating(tensor.dtype()) && (!only_ || matches_any(*only_, tensor.name()))) tensor = shifted(tensor);
    return send_ == "diff" ? to_difference(data, std::move(result)) : result;
  }

 private:
  Payload shifted_rows(const Payload& model, const Context& context) const {
    Payload result{.kind = PayloadKind::sparse_diff, .samples = samples_};
    std::mt19937_64 random(context.seed("rows"));
    for (const Tensor& tensor : model.tensors) {
      Shape shape = tensor.shape();
      if (!is_floating(tensor.dtype()) || shape.empty()) {
        result.tensors.push_back(
            is_floating(tensor.dtype()) ? shifted(Tensor::zeros(tensor.name(), tensor.dtype(), shape)) : tensor);
        continue;
      }
      Rows rows;
      for (std::int64_t row = 0; row < shape[0]; ++row)
        if (static_cast<double>(random() >> 11U) * 0x1p-53 < share_) rows.push_back(row);
      shape[0] = std::ssize(rows);
      add_rows(result, shifted(Tensor::zeros(tensor.name(), tensor.dtype(), shape)), std::move(rows));
    }
    return result;
  }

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
  std::string send_;
  double share_;
  std::optional<std::vector<std::string>> only_;
};

}  // namespace
}  // namespace muster::executors

MUSTER_PLUGIN(registry) {
  registry.add<muster::executors::Shift>("shift",
                                         "Adds a number to the model, for connection checks, tests and benchmarks.");
}
