#include <fmt/format.h>

#include <muster/controller.hpp>
#include <muster/payload.hpp>

namespace muster {

std::string to_string(const Value& value) {
  return std::visit([](const auto& held) { return fmt::to_string(held); }, value);
}

const Tensor* Payload::find(std::string_view name) const {
  const auto found = std::ranges::find(tensors, name, &Tensor::name);
  return found == tensors.end() ? nullptr : &*found;
}

const Tensor& Payload::at(std::string_view name) const {
  if (const Tensor* tensor = find(name)) return *tensor;
  throw Error(fmt::format("there is no tensor \"{}\"", name));
}

std::map<std::string_view, const Tensor*> Payload::by_name() const {
  std::map<std::string_view, const Tensor*> index;
  for (const Tensor& tensor : tensors) index.emplace(tensor.name(), &tensor);
  return index;
}

Metrics pool_metrics(const std::vector<Result>& results) {
  Metrics sums;
  Metrics counts;
  for (const Result& result : results) {
    if (result.payload.samples <= 0) continue;
    for (const auto& [name, value] : result.payload.metrics) {
      sums[name] += value * static_cast<double>(result.payload.samples);
      counts[name] += static_cast<double>(result.payload.samples);
    }
  }
  for (auto& [name, sum] : sums) sum /= counts[name];
  return sums;
}

}  // namespace muster
