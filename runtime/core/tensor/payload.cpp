#include <fmt/format.h>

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

}  // namespace muster
