// A result filter that limits how far any one value of the model can move in a round.

#include <muster/plugin.hpp>

namespace {

class LimitStep final : public muster::Filter {
 public:
  explicit LimitStep(muster::Options& options)
      : limit_(options.required<float>("limit", "the largest change to a value", muster::above(0))) {}

  bool works_at(muster::FilterPoint point) const override { return point == muster::FilterPoint::result_leaving_site; }

  muster::Payload process(muster::Payload result, muster::Context& context) override {
    // Whether the executor returned weights or differences, work on the change from the model that the site received.
    muster::Payload change = muster::to_difference(*context.task_data(), std::move(result));
    std::int64_t limited = 0;
    for (muster::Tensor& tensor : change.tensors) {
      if (!muster::is_floating(tensor.dtype())) continue;
      for (float& value : tensor.mutable_values<float>()) {
        if (value < -limit_ || value > limit_) ++limited;
        value = std::clamp(value, -limit_, limit_);
      }
    }
    context.report_stat("limited", limited);
    return change;
  }

 private:
  float limit_;
};

}  // namespace

MUSTER_PLUGIN(registry) { registry.add<LimitStep>("example.limit_step", "Limits each value's change in a round."); }
