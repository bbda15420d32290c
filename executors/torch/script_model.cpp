// The one place that knows TorchScript, which is deprecated but has no successor for training.

#include <fmt/format.h>
#include <torch/csrc/jit/ir/constants.h>
#include <torch/csrc/jit/runtime/graph_executor.h>
#include <torch/csrc/jit/serialization/import.h>

#include <muster/files.hpp>
#include <muster/text.hpp>

#include "models.hpp"

namespace muster::torch_module {
namespace {

/// One module of a script, with the very tensors and the children that it has there.
class Scripted final : public nn::Module {
 public:
  /// The buffers that `left_out` names stay as the file has them, and are no part of the weights.
  Scripted(const torch::jit::Module& script, const std::vector<std::string>& left_out, const std::string& prefix = {})
      : script_(script) {
    for (const auto& parameter : script.named_parameters(false))
      register_parameter(parameter.name, parameter.value, parameter.value.requires_grad());
    for (const auto& buffer : script.named_buffers(false))
      if (!matches_any(left_out, prefix + buffer.name)) register_buffer(buffer.name, buffer.value);
    for (const auto& child : script.named_children())
      register_module(child.name, std::make_shared<Scripted>(child.value, left_out, prefix + child.name + "."));
  }

  using nn::Module::to;
  void to(at::Device device, bool non_blocking) override { script_.to(device, non_blocking); }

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

/// The first layer that acts alike in training and in evaluation though it should not, as tracing leaves it. Empty if
/// there is none.
std::string layer_with_fixed_mode(const torch::jit::Block& block) {
  for (const torch::jit::Node* node : block.nodes()) {
    const std::string kind = node->kind().toQualString();
    const auto constant = [&](std::size_t input) { return torch::jit::toIValue(node->input(input)); };
    if (matches_any({"aten::*dropout", "aten::*dropout_"}, kind) && node->inputs().size() == 3 && constant(2) &&
        constant(1).value_or(1.0) != at::IValue(0.0))
      return "dropout";
    // A batch norm that is fixed for evaluation is a frozen one, and one with no running mean has but one mode.
    if (kind == "aten::batch_norm" && constant(5) == at::IValue(true) && !node->input(3)->mustBeNone() &&
        node->input(3)->type()->kind() == c10::TypeKind::TensorType)
      return "batch norm";
    for (const torch::jit::Block* inner : node->blocks())
      if (std::string layer = layer_with_fixed_mode(*inner); !layer.empty()) return layer;
  }
  return {};
}

class Script final : public TorchModel {
 public:
  explicit Script(Options& options)
      : TorchModel(options),
        file_(options.required<std::filesystem::path>("file", "a .pt file in the job's folder, from torch.jit.save")),
        left_out_(options
                      .optional<std::vector<std::string>>(
                          "non_persistent", "buffers that the module's state_dict lacks, as names or globs")
                      .value_or(std::vector<std::string>())) {
    if (file_.extension() == ".pt2") options.reject("file", exported);
    // The name is what makes it code to a site's policy.
    if (file_.extension() != ".pt") options.reject("file", "a TorchScript file's name must end in .pt");
    if (!is_regular_file(file_)) options.reject("file", fmt::format("there is no {}", file_.string()));
  }

  bool runs_job_code() const override { return true; }

  nn::AnyModule build(const DataSpec& /*data*/) const override {
    const torch::jit::Module script = load();
    for (const torch::jit::Module& module : script.modules())
      for (const torch::jit::Method& method : module.get_methods())
        if (const std::string layer = layer_with_fixed_mode(*method.graph()->block()); !layer.empty())
          throw Error(
              fmt::format("{} has {} that cannot switch between training and evaluation, as torch.jit.trace "
                          "leaves it; save the model with torch.jit.script(model).save",
                          file_.filename().string(), layer));
    std::vector<std::string> buffers;
    for (const auto& buffer : script.named_buffers()) buffers.push_back(buffer.name);
    for (const std::string& pattern : left_out_)
      if (std::ranges::none_of(buffers, [&](const std::string& name) { return matches_any({pattern}, name); }))
        throw Error(fmt::format("\"non_persistent\" names \"{}\", which is no buffer of {}{}", pattern,
                                file_.filename().string(), suggest(pattern, buffers)));
    return nn::AnyModule(std::make_shared<Scripted>(script, left_out_));
  }

 private:
  static constexpr const char* exported =
      "the file is from torch.export, and LibTorch cannot train those. Save the model with "
      "torch.jit.script(model).save(\"net.pt\"), or train it in a script, with the executor python";

  torch::jit::Module load() const {
    try {
      return torch::jit::load(file_, at::kCPU);
    } catch (const c10::Error& error) {
      if (file_bytes(file_).text().find("/archive_format") != std::string_view::npos)
        throw Error(fmt::format("{}: {}", file_.filename().string(), exported));
      throw Error(
          fmt::format("{} is not TorchScript; save it with torch.jit.script(model).save, not torch.save ({:.200})",
                      file_.filename().string(), error.what_without_backtrace()));
    }
  }

  std::filesystem::path file_;
  std::vector<std::string> left_out_;
};

}  // namespace

void add_script_model(Registry& registry) {
  registry.add<Script>("torch.script", "Any TorchScript module. Its file is code, under policy.job_code.");
}

}  // namespace muster::torch_module
