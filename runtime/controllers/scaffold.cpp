#include "scaffold.hpp"

#include "server_optimizer.hpp"

namespace muster::controllers {
namespace {

constexpr const char* state_key = "scaffold";

Payload controls_of(Round& round) {
  if (auto saved = round.context().load_state(state_key)) return *saved;
  Payload zeros;
  for (const Tensor* tensor : trainable(round.model(), round.context()))
    zeros.tensors.push_back(
        Tensor::zeros(std::string(control_prefix) + tensor->name(), tensor->dtype(), tensor->shape()));
  return zeros;
}

}  // namespace

Payload with_controls(Round& round) {
  Payload data = round.model();
  std::ranges::copy(controls_of(round).tensors, std::back_inserter(data.tensors));
  return data;
}

void absorb_controls(Round& round, std::vector<Result>& results) {
  const Payload before = controls_of(round);
  Payload controls = before;
  const double share = 1 / static_cast<double>(round.sites().size());
  for (Result& result : results) {
    Payload own{.kind = result.payload.kind};
    for (Tensor& tensor : std::exchange(result.payload.tensors, {}))
      (tensor.name().starts_with(control_prefix) ? own : result.payload).tensors.push_back(std::move(tensor));
    controls = apply_update(controls, scale_update(before, to_difference(before, std::move(own)), share));
  }
  round.context().save_state(state_key, std::move(controls));
}

}  // namespace muster::controllers
