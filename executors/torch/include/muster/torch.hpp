#pragma once

// For plugins that add torch::nn models, which torch.trainer and torch.evaluator can then run. Link muster::torch.

#include <array>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include <ATen/Context.h>
#include <torch/nn/modules/container/any.h>

#include <muster/plugin.hpp>

namespace muster {

/// LibTorch has one generator for a whole process. Hold this while drawing from it, and it starts from `seed`.
class TorchSeed {
 public:
  explicit TorchSeed(std::uint64_t seed) : lock_(generator_mutex()) { at::manual_seed(seed); }

 private:
  static std::recursive_mutex& generator_mutex() {
    static std::recursive_mutex mutex;
    return mutex;
  }
  std::scoped_lock<std::recursive_mutex> lock_;
};

namespace torch_bridge {

/// In the order of DType.
inline constexpr std::array scalar_types{at::kDouble, at::kFloat, at::kHalf, at::kBFloat16, at::kLong,
                                         at::kInt,    at::kShort, at::kChar, at::kByte,     at::kBool};

/// The same values, with no copy. The view keeps them alive, and must not be written to.
inline at::Tensor view(const Tensor& tensor) {
  const Bytes& bytes = tensor.bytes();
  return at::from_blob(
      const_cast<std::byte*>(bytes.view().data()), tensor.shape(), [bytes](void*) {},
      at::TensorOptions(scalar_types.at(static_cast<std::size_t>(tensor.dtype()))));
}

/// A copy, from any device and layout.
inline Tensor copy(std::string name, const at::Tensor& values) {
  const auto type = std::ranges::find(scalar_types, values.scalar_type());
  if (type == scalar_types.end())
    throw Error("tensor \"" + name + "\" has the unsupported dtype " + c10::toString(values.scalar_type()));
  Tensor tensor =
      Tensor::allocate(std::move(name), static_cast<DType>(type - scalar_types.begin()), values.sizes().vec());
  if (tensor.size() > 0)
    at::from_blob(tensor.mutable_bytes().data(), tensor.shape(), at::TensorOptions(*type)).copy_(values.detach());
  return tensor;
}

/// A module's parameters and buffers, under the names of PyTorch's `state_dict`.
inline std::vector<std::pair<std::string, at::Tensor>> entries(const torch::nn::Module& module) {
  auto all = module.named_parameters().pairs();
  for (auto& buffer : module.named_buffers().pairs()) all.push_back(std::move(buffer));
  return all;
}

inline std::vector<Tensor> state_dict(const torch::nn::Module& module) {
  std::vector<Tensor> tensors;
  for (const auto& [name, values] : entries(module)) tensors.push_back(copy(name, values));
  return tensors;
}

}  // namespace torch_bridge

/// A job's `model`, as a torch::nn module.
class TorchModel : public Model {
 public:
  /// A new module, whose `forward` takes a batch of inputs and returns a score for each class.
  virtual torch::nn::AnyModule build() const = 0;

  std::vector<Tensor> initial_weights(Context& context) override {
    const TorchSeed seed(context.seed("model"));
    return torch_bridge::state_dict(*build().ptr());
  }
};

}  // namespace muster
