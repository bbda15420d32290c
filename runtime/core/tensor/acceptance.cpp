#include "core/tensor/acceptance.hpp"

#include <fmt/format.h>

#include <muster/update.hpp>

namespace muster {
namespace {

void check_tensors(const Payload& result, const Payload& task_data) {
  auto expected = task_data.by_name();
  for (const Tensor& tensor : result.tensors) {
    const auto found = expected.find(tensor.name());
    if (found == expected.end()) throw Error(fmt::format("tensor \"{}\" is not in the model", tensor.name()));
    const Tensor& model = *found->second;
    if (tensor.shape() != model.shape())
      throw Error(fmt::format("tensor \"{}\" has shape {}, but the model's has {}", tensor.name(),
                              to_string(tensor.shape()), to_string(model.shape())));
    if (tensor.dtype() != model.dtype())
      throw Error(fmt::format("tensor \"{}\" holds {}, but the model's holds {}", tensor.name(),
                              to_string(tensor.dtype()), to_string(model.dtype())));
    expected.erase(found);
  }
  for (const std::string& name : result.withheld) expected.erase(name);
  if (!expected.empty()) throw Error(fmt::format("tensor \"{}\" is missing", expected.begin()->first));
}

}  // namespace

void check_contents(const Payload& result, const Payload& task_data, const Acceptance& accept) {
  if (!accept.kinds.empty() && std::ranges::find(accept.kinds, result.kind) == accept.kinds.end())
    throw Error(fmt::format("it is a {} payload, where {} was expected", to_string(result.kind),
                            to_string(accept.kinds.front())));
  if (result.samples < accept.min_samples)
    throw Error(fmt::format("it claims {} samples, where at least {} are needed", result.samples, accept.min_samples));
  if (accept.same_tensors) check_tensors(result, task_data);
  for (const Tensor& tensor : result.tensors) {
    if (!accept.finite || tensor.finite()) continue;
    const Tensor* given = result.kind == PayloadKind::weights ? task_data.find(tensor.name()) : nullptr;
    if (given == nullptr || !finite_but_for(tensor, *given))
      throw Error(fmt::format("tensor \"{}\" holds a NaN or an infinity", tensor.name()));
  }
  if (accept.check) accept.check(result);
}

}  // namespace muster
