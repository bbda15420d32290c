#include "scripts/shared_tensors.hpp"

#include <cmath>

#include <unistd.h>

#include <muster/safetensors.hpp>
#include <muster/update.hpp>

namespace muster::python {
namespace {

const Handle& memory_of(const Message& message) {
  if (!message.memory) throw Error("the script's message has no memory");
  return *message.memory;
}

double squared_gap(const Tensor& values, const Tensor& other) {
  return std::pow(update_norm({.tensors = {other}}, {.tensors = {values}}), 2);
}

/// Whether the changes in weights that are wider than the model's survive rounding better than the weights do.
bool is_closer_as_difference(const Payload& result, const std::map<std::string_view, const Tensor*>& bases) {
  double of_weights = 0;
  double of_changes = 0;
  const auto fits = [&](const Tensor& tensor) {
    return bases.contains(tensor.name()) && bases.at(tensor.name())->shape() == tensor.shape();
  };
  if (!std::ranges::all_of(result.tensors, fits)) return false;
  for (const Tensor& tensor : result.tensors) {
    const Tensor& base = *bases.at(tensor.name());
    if (!is_narrow(base.dtype()) || tensor.dtype() == base.dtype() || !base.finite()) continue;
    const Tensor change = to_difference({.tensors = {base}}, {.tensors = {tensor}}).tensors.front();
    of_weights += squared_gap(tensor, tensor.converted(base.dtype()));
    of_changes += squared_gap(change, change.converted(base.dtype()));
  }
  // No difference can replace an infinity.
  const auto keeps_infinities = [&](const Tensor& tensor) { return finite_but_for(*bases.at(tensor.name()), tensor); };
  return of_changes < of_weights && std::ranges::all_of(result.tensors, keeps_infinities);
}

}  // namespace

std::size_t write_tensors(const Message& request, const std::vector<Tensor>& tensors) {
  const int out = memory_of(request).get();
  std::vector<std::byte> scratch;
  std::size_t total = 0;
  for (const Bytes& part : safetensors_parts(tensors)) {
    for (std::size_t at = 0; at < part.size();) {
      const auto block = part.read(at, std::min(part.size() - at, std::size_t{4} << 20U), scratch);
      const ssize_t count = TEMP_FAILURE_RETRY(pwrite(out, block.data(), block.size(), static_cast<off_t>(total + at)));
      if (count <= 0) throw Error("cannot pass the model to the script: " + std::generic_category().message(errno));
      at += count;
    }
    total += part.size();
  }
  return total;
}

std::vector<Tensor> read_tensors(const Message& message) {
  std::vector<Tensor> tensors = load_safetensors(memory_of(message).path());
  for (const Tensor& tensor : tensors) tensor.bytes().view();
  return tensors;
}

void fit_to_model(Payload& result, const Payload& model) {
  const auto bases = model.by_name();
  if (result.kind == PayloadKind::weights && is_closer_as_difference(result, bases))
    result = to_difference(model, std::move(result));
  for (Tensor& tensor : result.tensors) {
    const auto base = bases.find(tensor.name());
    if (base == bases.end() || !is_floating(tensor.dtype()) || base->second->shape() != tensor.shape()) continue;
    // A script that subtracts an infinity from itself gets NaN, and means no change.
    if (result.kind == PayloadKind::weight_diff && !tensor.finite())
      tensor = combine(tensor, *base->second, [](std::span<double> changes, std::span<const double> from) {
        for (std::size_t i = 0; i < changes.size(); ++i)
          if (std::isinf(from[i]) && std::isnan(changes[i])) changes[i] = 0;
      });
    tensor = tensor.converted(base->second->dtype());
  }
}

}  // namespace muster::python
