#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include <muster/payload.hpp>

// Arithmetic between a result and the model that it started from. A result may hold weights or differences, dense or
// sparse. All of it is done in float64, block by block, and throws Error where a tensor does not match the model's.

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
/// Noise can make a BatchNorm variance negative, and the model's outputs then NaN. This gives each such value of `next`
/// the one that it had in `model`, and returns whether there were any.
bool mend_variances(const Payload& model, std::vector<Tensor>& next);

/// The L2 norm of the change that `result` makes to the model, over all floating tensors.
double update_norm(const Payload& model, const Payload& result);
/// `result`, of the same kind, with its change to the model multiplied by `factor`.
Payload scale_update(const Payload& model, Payload result, double factor);

}  // namespace muster
