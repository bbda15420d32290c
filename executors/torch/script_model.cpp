// The one place that knows TorchScript, which is deprecated but has no successor for training.

#include <fmt/format.h>
#include <torch/csrc/jit/runtime/graph_executor.h>
#include <torch/csrc/jit/serialization/import.h>

#include "models.hpp"

namespace muster::torch_module {
namespace {

/// One module of a script, with the very tensors and the children that it has there.
class Scripted final : public nn::Module {
 public:
  explicit Scripted(const torch::jit::Module& script) : script_(script) {
    for (const auto& parameter : script.named_parameters(false))
      register_parameter(parameter.name, parameter.value, parameter.value.requires_grad());
    for (const auto& buffer : script.named_buffers(false)) register_buffer(buffer.name, buffer.value);
    for (const auto& child : script.named_children())
      register_module(child.name, std::make_shared<Scripted>(child.value));
  }

  void train(bool on) override {
    nn::Module::train(on);
    if (script_.hasattr("training")) script_.setattr("training", on);
  }

  at::Tensor forward(const at::Tensor& inputs) {
    // The optimizer would change a graph's arithmetic after its first few runs.
    const torch::jit::GraphOptimizerEnabledGuard as_written(false);
    const at::IValue outputs = script_.forward({inputs});
    if (!outputs.isTensor())
      throw Error(fmt::format("the script's forward must return one tensor, not a {}", outputs.tagKind()));
    return outputs.toTensor();
  }

 private:
  torch::jit::Module script_;
};

class Script final : public TorchModel {
 public:
  explicit Script(Options& options)
      : TorchModel(options),
        file_(options.required<std::filesystem::path>("file", "a .pt file in the job's folder, from torch.jit.save")) {
    // The name is what makes it code to a site's policy.
    if (file_.extension() != ".pt") options.reject("file", "a TorchScript file's name must end in .pt");
    if (!is_regular_file(file_)) options.reject("file", fmt::format("there is no {}", file_.string()));
  }

  bool runs_job_code() const override { return true; }

  nn::AnyModule build(const DataSpec& /*data*/) const override {
    try {
      return nn::AnyModule(std::make_shared<Scripted>(torch::jit::load(file_, at::kCPU)));
    } catch (const c10::Error& error) {
      throw Error(
          fmt::format("{} is not TorchScript; save it with torch.jit.script(model).save, not torch.save ({:.200})",
                      file_.filename().string(), error.what_without_backtrace()));
    }
  }

 private:
  std::filesystem::path file_;
};

}  // namespace

void add_script_model(Registry& registry) {
  registry.add<Script>("torch.script", "Any TorchScript module. Its file is code, under policy.job_code.");
}

}  // namespace muster::torch_module
