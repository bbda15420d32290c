#include <numeric>
#include <random>

#include <ATen/Parallel.h>
#include <fmt/format.h>
#include <torch/cuda.h>
#include <torch/optim/adam.h>
#include <torch/optim/sgd.h>

#include <muster/torch.hpp>

#include "models.hpp"

namespace muster::torch_module {
namespace {

at::Device choose_device(const std::string& name) {
  if (name == "auto") return torch::cuda::is_available() ? at::kCUDA : at::kCPU;
  const at::Device device(name);
  if (device.is_cuda() && std::max<int>(device.index(), 0) >= torch::cuda::device_count())
    throw Error(fmt::format("site.yml asks for the device {}, but this LibTorch sees {} CUDA devices", name,
                            torch::cuda::device_count()));
  return device;
}

/// The job's model, with a task's weights, on the site's device.
class Classifier {
 public:
  Classifier(Context& context, const Payload& weights) : device_(choose_device(context.resources().device)) {
    const auto* model = dynamic_cast<const TorchModel*>(&context.model());
    if (model == nullptr) throw Error("the job's model is not a LibTorch one; give it a type such as torch.mlp");
    at::set_num_threads(context.resources().threads);
    network_ = model->build();
    module().to(device_);
    const torch::NoGradGuard no_gradients;
    const auto given = weights.by_name();
    for (const auto& [name, values] : torch_bridge::entries(module())) {
      const auto found = given.find(name);
      if (found == given.end() && std::ranges::find(weights.withheld, name) != weights.withheld.end()) continue;
      if (found == given.end() || values.sizes() != found->second->shape())
        throw Error(fmt::format("the task has no tensor \"{}\" of shape {}, which the model needs", name,
                                to_string(values.sizes().vec())));
      values.copy_(torch_bridge::view(*found->second));
    }
  }

  torch::nn::Module& module() { return *network_.ptr(); }

  /// The scores and the labels of a batch.
  std::pair<at::Tensor, at::Tensor> classify(const Batch& batch) {
    at::Tensor scores = network_.forward(torch_bridge::view(batch.inputs).to(device_));
    for (const std::int64_t label : batch.labels.values<std::int64_t>())
      if (label < 0 || label >= scores.size(1))
        throw Error(fmt::format("the dataset has a label outside the model's {} classes", scores.size(1)));
    return {std::move(scores), torch_bridge::view(batch.labels).to(device_)};
  }

 private:
  at::Device device_;
  torch::nn::AnyModule network_;
};

/// What the trainer and the evaluator share: a dataset in batches, a seed, and errors without LibTorch's backtrace.
class TorchExecutor : public Executor {
 public:
  TorchExecutor(Options& options, std::size_t batch_size)
      : dataset_(options.required<std::string>("dataset", "the name of a dataset in site.yml")),
        batch_size_(options.get("batch_size", batch_size, "samples in a batch", at_least(1))) {}

  Payload execute(const std::string& /*task*/, Payload data, Context& context, const AbortSignal& abort) final {
    try {
      const TorchSeed seed(context.seed("torch"));
      return run(data, context, abort);
    } catch (const c10::Error& error) {
      throw Error(error.what_without_backtrace());
    }
  }

 protected:
  virtual Payload run(const Payload& data, Context& context, const AbortSignal& abort) = 0;

  const Split& open(Context& context, const std::string& split) const { return context.dataset(dataset_).open(split); }

  static std::vector<std::int64_t> all_rows(const Split& split) {
    std::vector<std::int64_t> rows(split.size());
    std::iota(rows.begin(), rows.end(), 0);
    return rows;
  }

  /// Calls `visit` with each batch and the share of the rows that it completes, until the signal triggers.
  template <class Visit>
  void each_batch(const Split& split, std::span<const std::int64_t> rows, const AbortSignal& abort, Visit visit) const {
    for (std::size_t first = 0; first < rows.size() && !abort.triggered(); first += batch_size_) {
      const auto batch = rows.subspan(first, std::min(batch_size_, rows.size() - first));
      visit(split.read(batch), static_cast<double>(first + batch.size()) / static_cast<double>(rows.size()));
    }
  }

 private:
  std::string dataset_;
  std::size_t batch_size_;
};

struct OptimizerSpec {
  explicit OptimizerSpec(Options& options)
      : adam(options.choice("type", {"sgd", "adam"}, "the optimizer") == "adam"),
        rate(options.get("lr", adam ? 0.001 : 0.01, "the learning rate; 0.001 by default for adam", at_least(0))),
        momentum(adam ? 0 : options.get("momentum", 0.0, "for sgd", {.min = 0, .max = 1})),
        weight_decay(options.get("weight_decay", 0.0, "the L2 penalty", at_least(0))) {}

  std::unique_ptr<torch::optim::Optimizer> make(std::vector<at::Tensor> parameters) const {
    namespace optim = torch::optim;
    if (adam)
      return std::make_unique<optim::Adam>(std::move(parameters), optim::AdamOptions(rate).weight_decay(weight_decay));
    return std::make_unique<optim::SGD>(std::move(parameters),
                                        optim::SGDOptions(rate).momentum(momentum).weight_decay(weight_decay));
  }

  bool adam;
  double rate;
  double momentum;
  double weight_decay;
};

class Trainer final : public TorchExecutor {
 public:
  explicit Trainer(Options& options)
      : TorchExecutor(options, 64),
        epochs_(options.get("epochs", 1, "passes over the train split in a round", at_least(1))),
        optimizer_(options.section("optimizer", "starts afresh in each round")),
        sends_difference_(options.choice("send", {"weights", "diff"}, "the new model, or its change") == "diff") {}

 private:
  Payload run(const Payload& data, Context& context, const AbortSignal& abort) override {
    const Split& split = open(context, "train");
    if (split.size() == 0) throw Error("the dataset's train split has no samples");
    Classifier classifier(context, data);
    classifier.module().train();
    const auto optimizer = optimizer_.make(classifier.module().parameters());
    std::vector<std::int64_t> rows = all_rows(split);
    std::mt19937_64 order(context.seed("order"));
    double mean_loss = 0;
    for (int epoch = 0; epoch < epochs_ && !abort.triggered(); ++epoch) {
      std::ranges::shuffle(rows, order);
      double loss_sum = 0;
      each_batch(split, rows, abort, [&](const Batch& batch, double done) {
        const auto [scores, labels] = classifier.classify(batch);
        const at::Tensor loss = at::cross_entropy_loss(scores, labels);
        optimizer->zero_grad();
        loss.backward();
        optimizer->step();
        loss_sum += loss.item<double>() * static_cast<double>(labels.size(0));
        context.report_progress((epoch + done) / epochs_);
      });
      mean_loss = loss_sum / static_cast<double>(rows.size());
    }
    Payload result{.tensors = torch_bridge::state_dict(classifier.module()),
                   .samples = std::ssize(rows),
                   .metrics = {{"loss", mean_loss}}};
    return sends_difference_ ? to_difference(data, std::move(result)) : result;
  }

  int epochs_;
  OptimizerSpec optimizer_;
  bool sends_difference_;
};

class Evaluator final : public TorchExecutor {
 public:
  explicit Evaluator(Options& options) : TorchExecutor(options, 512) {}

 private:
  Payload run(const Payload& data, Context& context, const AbortSignal& abort) override {
    const Split& split = open(context, data.meta.contains("split") ? get<std::string>(data.meta, "split") : "test");
    Classifier classifier(context, data);
    classifier.module().eval();
    const torch::NoGradGuard no_gradients;
    double loss = 0;
    double correct = 0;
    each_batch(split, all_rows(split), abort, [&](const Batch& batch, double done) {
      const auto [scores, labels] = classifier.classify(batch);
      loss += at::cross_entropy_loss(scores, labels, {}, at::Reduction::Sum).item<double>();
      correct += scores.argmax(1).eq(labels).sum().item<double>();
      context.report_progress(done);
    });
    Payload result{.kind = PayloadKind::metrics, .samples = static_cast<std::int64_t>(split.size())};
    if (const auto count = static_cast<double>(split.size()); count > 0)
      result.metrics = {{"loss", loss / count}, {"accuracy", correct / count}};
    return result;
  }
};

}  // namespace
}  // namespace muster::torch_module

MUSTER_PLUGIN(registry) {
  muster::torch_module::add_models(registry);
  registry.add<muster::torch_module::Trainer>("torch.trainer",
                                              "Trains the job's model as a classifier, with cross-entropy loss.");
  registry.add<muster::torch_module::Evaluator>("torch.evaluator", "Scores the job's model: loss and accuracy.");
}
