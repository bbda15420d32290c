#pragma once

#include <numeric>
#include <random>

#include <muster/torch.hpp>

namespace muster::torch_module {

/// For experiments: the batch as the filters attack.label_flip and attack.corrupt_input ask for it.
class Poison {
 public:
  explicit Poison(const Context& context)
      : flips_(context.get("attack.label_flip").has_value()),
        factor_(context.get("attack.corrupt_input")),
        random_(context.seed("attack")) {}

  Tensor inputs(const Batch& batch) const {
    return factor_ ? torch_bridge::copy("inputs", torch_bridge::view(batch.inputs) * std::get<double>(*factor_))
                   : batch.inputs;
  }

  Batch labels(Batch batch, const at::Tensor& outputs) {
    if (!flips_ && !factor_) return batch;
    at::Tensor labels = torch_bridge::view(batch.labels);
    if (flips_ && labels.is_floating_point()) throw Error("attack.label_flip needs classes");
    if (flips_) labels = labels.where(labels.lt(0), outputs.size(-labels.dim()) - 1 - labels);
    Rows order(labels.size(0));
    std::iota(order.begin(), order.end(), 0);
    if (factor_) std::ranges::shuffle(order, random_);
    batch.labels = torch_bridge::copy("labels", labels.index_select(0, torch_bridge::view(Tensor::of("", order))));
    return batch;
  }

 private:
  bool flips_;
  std::optional<Value> factor_;
  std::mt19937_64 random_;
};

}  // namespace muster::torch_module
