#pragma once

// Tensors on their way to and from a script, as safetensors in memory that the script owns and maps.

#include "scripts/script.hpp"

namespace muster::python {

/// Returns how many bytes it has written.
std::size_t write_tensors(const Message& request, const std::vector<Tensor>& tensors);
/// Copies them, since the script writes to the same place again.
std::vector<Tensor> read_tensors(const Message& message);

/// Gives a script's result the dtypes of the model that it has answered, in the form that loses least.
void fit_to_model(Payload& result, const Payload& model);

}  // namespace muster::python
