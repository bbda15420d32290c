#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include <muster/component.hpp>

// Arithmetic between a result and the model that it started from. A result may hold weights or differences, dense or
// sparse. All of it is done in float64, block by block, and throws Error where a tensor does not match the model's.
// An infinity in the model, as in an attention mask, stays out of norms, and no difference changes it.

namespace muster {

/// Changes a block of `values` in place. `other` is the same block of a second tensor.
using Combination = std::function<void(std::span<double> values, std::span<const double> other)>;
/// A new tensor like `values`, computed from it and `other`.
Tensor combine(const Tensor& values, const Tensor& other, const Combination& combination);

/// Makes `result` a `sparse_diff`, and adds to it the changes to some rows of the model's tensor of the same name, such
/// as an embedding table. A row is a place along the first dimension. `changes` has one for each of `rows`, which may
/// come in any order, but each only once. The result's other tensors are differences, as in a `weight_diff`.
void add_rows(Payload& result, const Tensor& changes, std::vector<std::int64_t> rows);

/// The model after `result`: its weights, or the model plus its differences. Tensors that it lacks stay as they were.
Payload apply_update(const Payload& model, const Payload& result);
/// `result` as differences from the model, with the model's shapes. A sparse result is not copied for that.
Payload to_difference(const Payload& model, Payload result);
/// Whether each of the values is finite, or is the infinity that `base` has in its place.
bool finite_but_for(const Tensor& values, const Tensor& base);

/// The names that PyTorch, Keras and Flax give to BatchNorm's statistics, as globs.
const std::vector<std::string>& usual_buffers();
bool is_usual_buffer(const std::string& name);
/// Noise can make a BatchNorm variance negative, and the model's outputs then NaN. This gives each such value of `next`
/// the one that it had in `model`, and returns whether there were any.
bool mend_variances(const Payload& model, std::vector<Tensor>& next);

/// The L2 norm of the change that `result` makes to the model, over all floating tensors.
double update_norm(const Payload& model, const Payload& result);
/// `result`, of the same kind, with its change to the model multiplied by `factor`.
Payload scale_update(const Payload& model, Payload result, double factor);

/// The payload with its narrow tensors as f32.
Payload widened(Payload payload);
/// Has `step` compute the next model from the widened one, and rounds that back. What rounding takes off is saved in
/// the context's state under `key` and added next time, so that updates too small for 16 bits still add up.
Payload step_in_f32(const Payload& model, Context& context, const std::string& key,
                    const std::function<Payload(const Payload& wide)>& step);
/// Runs an aggregator as Round::aggregate does: in f32 if it takes that, and with the model's infinities set aside.
/// `may_be_infinite: false` saves looking for those.
Payload aggregate_model(Aggregator& aggregator, const Payload& model, std::vector<Result> results, Context& context,
                        const std::string& key, bool may_be_infinite = true);

}  // namespace muster
