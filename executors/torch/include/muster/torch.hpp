#pragma once

// For plugins that add torch::nn models, which torch.trainer and torch.evaluator can then run. Link muster::torch.

#include <array>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <torch/cuda.h>
#include <torch/nn/modules/container/any.h>

#include <muster/plugin.hpp>
#include <muster/safetensors.hpp>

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
inline constexpr std::array scalar_types{
    at::kDouble, at::kFloat, at::kHalf,   at::kBFloat16, at::kLong,   at::kInt,           at::kShort,       at::kChar,
    at::kByte,   at::kBool,  at::kUInt16, at::kUInt32,   at::kUInt64, at::kFloat8_e4m3fn, at::kFloat8_e5m2, at::kFloat};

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

inline Error lacking(const std::string& holder, const std::string& name, const at::Tensor& needed) {
  return Error{holder + " has no tensor \"" + name + "\" of shape " + to_string(needed.sizes().vec()) +
               ", which the model needs"};
}

/// Calls `work`, and turns LibTorch's errors into ones without its backtrace.
template <class Work>
auto plainly(Work work) {
  try {
    return work();
  } catch (const c10::Error& error) {
    throw Error(error.what_without_backtrace());
  }
}

/// The device that site.yml asks for.
inline at::Device device_of(const Resources& resources) {
  if (resources.device == "auto") return torch::cuda::is_available() ? at::kCUDA : at::kCPU;
  const at::Device device(resources.device);
  if (device.is_cuda() && std::max<int>(device.index(), 0) >= torch::cuda::device_count())
    throw Error("the device " + resources.device + " is asked for, but this LibTorch sees " +
                std::to_string(torch::cuda::device_count()) +
                " CUDA devices; docs/installation.md says how to build with CUDA");
  return device;
}

}  // namespace torch_bridge

/// A job's `model`, as a torch::nn module.
class TorchModel : public Model {
 public:
  TorchModel() = default;
  /// Reads `weights`, for a pretrained start.
  explicit TorchModel(Options& options)
      : weights_(options.optional<std::filesystem::path>("weights", "a safetensors file to start from")) {
    if (!options.server_file("weights")) weights_.reset();
    try {
      if (weights_) load_safetensors(*weights_);
    } catch (const InputError& error) {
      options.reject("weights", error.what());
    }
  }

  /// A new module, whose `forward` takes a batch of inputs. For classes it returns their scores along dimension 1.
  virtual torch::nn::AnyModule build(const DataSpec& data) const = 0;

  std::vector<Tensor> initial_weights(Context& context) override {
    const auto network = seeded(context);
    if (weights_) load_pretrained(*network.ptr(), context);
    return torch_bridge::state_dict(*network.ptr());
  }
  std::vector<std::string> buffers(Context& context) override {
    if (!buffers_) buffers_ = seeded(context).ptr()->named_buffers().keys();
    return *buffers_;
  }
  Predictor predictor(const Payload& weights, Context& context) override;

 private:
  torch::nn::AnyModule seeded(Context& context) const {
    const TorchSeed seed(context.seed("model"));
    return torch_bridge::plainly([&] { return build(context.job().data); });
  }

  /// All must fit, but for the head: the last layer stays as it was drawn if the file's is for other classes.
  void load_pretrained(torch::nn::Module& module, Context& context) const {
    const Payload file{.tensors = load_safetensors(*weights_)};
    const std::string shown = weights_->filename();
    const std::string last = module.named_parameters().back().key();
    const std::string head = last.substr(0, last.rfind('.') + 1);
    const torch::NoGradGuard no_gradients;
    auto unused = file.by_name();
    for (const auto& [name, values] : torch_bridge::entries(module)) {
      const auto given = unused.extract(name);
      const Shape shape = given ? given.mapped()->shape() : Shape();
      const bool other_classes =
          !shape.empty() && values.dim() > 0 && values.sizes().slice(1) == at::IntArrayRef(shape).slice(1);
      if (given && values.sizes() == shape)
        values.copy_(torch_bridge::view(*given.mapped()));
      else if (name.starts_with(head) && (!given || other_classes))
        context.log(LogLevel::info, name + " starts afresh: the pretrained weights have none for these classes");
      else if (given || !name.ends_with("num_batches_tracked"))
        throw torch_bridge::lacking(shown, name, values);
    }
    if (!unused.empty())
      throw Error(shown + " has the tensor \"" + std::string(unused.begin()->first) +
                  "\", which the model has no place for");
  }

  std::optional<std::filesystem::path> weights_;
  std::optional<std::vector<std::string>> buffers_;
};

/// The job's model, with a task's weights, on the site's device. Hold a TorchSeed while making or training one.
class TorchNetwork {
 public:
  TorchNetwork(const Payload& weights, Context& context) : device_(torch_bridge::device_of(context.resources())) {
    const auto* model = dynamic_cast<const TorchModel*>(&context.model());
    if (model == nullptr) throw Error("the job's model is not a LibTorch one; give it a type such as torch.mlp");
    at::set_num_threads(context.resources().threads);
    context.report_stat("device", device_.str());
    network_ = model->build(context.job().data);
    module().to(device_);
    const torch::NoGradGuard no_gradients;
    const auto given = weights.by_name();
    for (const auto& [name, values] : torch_bridge::entries(module())) {
      const auto found = given.find(name);
      if (found == given.end() && std::ranges::count(weights.withheld, name) > 0) continue;
      if (found == given.end() || values.sizes() != found->second->shape())
        throw torch_bridge::lacking("the set of weights", name, values);
      values.copy_(torch_bridge::view(*found->second));
    }
  }

  torch::nn::Module& module() { return *network_.ptr(); }
  at::Tensor on_device(const Tensor& tensor) const { return torch_bridge::view(tensor).to(device_); }
  at::Tensor forward(const Tensor& inputs) { return network_.forward(on_device(inputs)); }

 private:
  at::Device device_;
  torch::nn::AnyModule network_;
};

inline Model::Predictor TorchModel::predictor(const Payload& weights, Context& context) {
  const TorchSeed seed(0);
  const auto network = torch_bridge::plainly([&] { return std::make_shared<TorchNetwork>(weights, context); });
  network->module().eval();
  return [network](const Tensor& inputs) {
    const torch::NoGradGuard no_gradients;
    return torch_bridge::plainly(
        [&] { return torch_bridge::copy("outputs", network->forward(inputs).to(at::kFloat)); });
  };
}

}  // namespace muster
