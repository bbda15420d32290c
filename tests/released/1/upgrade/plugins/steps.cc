// Written against version 1 of the plugin API.

#include <muster/plugin.hpp>

namespace {

/// Adds 1 in its first committed round, 2 in its second, and so on, so a site that loses its state changes the model.
class Steps final : public muster::Executor {
 public:
  muster::Payload execute(const std::string& /*task*/, muster::Payload model, muster::Context& context,
                          const muster::AbortSignal& /*abort*/) override {
    muster::Payload state =
        context.load_state("steps").value_or(muster::Payload{.tensors = {muster::Tensor::of<float>("step", {0})}});
    const float step = ++state.tensors.at(0).mutable_values<float>()[0];
    context.save_state("steps", state);
    for (float& value : model.tensors.at(0).mutable_values<float>()) value += step;
    model.samples = 1;
    return model;
  }
};

}  // namespace

MUSTER_PLUGIN(registry) { registry.add<Steps>("acme.steps"); }
