#include "models.hpp"

#include <fmt/format.h>
#include <torch/nn/modules/activation.h>
#include <torch/nn/modules/container/sequential.h>
#include <torch/nn/modules/conv.h>
#include <torch/nn/modules/dropout.h>
#include <torch/nn/modules/linear.h>
#include <torch/nn/modules/pooling.h>

#include <muster/torch.hpp>

namespace muster::torch_module {
namespace {

namespace nn = torch::nn;
using Sizes = std::vector<std::int64_t>;

/// An nn.Sequential, with its parameters named by position, that first gives each sample the shape that it expects.
class Stack final : public nn::SequentialImpl {
 public:
  explicit Stack(Sizes sample) : sample_(std::move(sample)) {}

  at::Tensor forward(const at::Tensor& inputs) {
    Sizes shape = sample_;
    shape.insert(shape.begin(), inputs.size(0));
    if (c10::multiply_integers(shape) != inputs.numel() ||
        (shape.size() > 2 && inputs.dim() > 2 && inputs.sizes() != shape))
      throw Error(fmt::format("the model takes samples of shape {}, but the dataset's have shape {}",
                              to_string(sample_), to_string(inputs.sizes().slice(1).vec())));
    return SequentialImpl::forward(inputs.reshape(shape));
  }

  /// Linear layers through these widths, with ReLU and any dropout between them.
  void add_dense(const Sizes& widths, double dropout) {
    for (std::size_t i = 1; i < widths.size(); ++i) {
      push_back(nn::Linear(widths[i - 1], widths[i]));
      if (i + 1 == widths.size()) break;
      push_back(nn::ReLU());
      if (dropout > 0) push_back(nn::Dropout(dropout));
    }
  }

 private:
  Sizes sample_;
};

constexpr Range size_range{.min = 1, .max = 1e7};

double read_dropout(Options& options) {
  return options.get("dropout", 0.0, "the share of hidden values dropped in training", {.min = 0, .max = 0.99});
}

class Mlp final : public TorchModel {
 public:
  explicit Mlp(Options& options)
      : layers_(options.required<Sizes>("layers", "the widths, from the inputs to the classes", size_range)),
        dropout_(read_dropout(options)) {
    if (layers_.size() == 1)
      options.reject("layers", "torch.mlp needs at least two widths: the inputs and the classes");
  }

  nn::AnyModule build() const override {
    auto stack = std::make_shared<Stack>(Sizes{layers_.front()});
    stack->add_dense(layers_, dropout_);
    return nn::AnyModule(stack);
  }

 private:
  Sizes layers_;
  double dropout_;
};

class Cnn final : public TorchModel {
 public:
  explicit Cnn(Options& options)
      : input_(
            options.get<Sizes>("input", {1, 28, 28}, "an image's channels, height and width", {.min = 1, .max = 1e5})),
        channels_(options.get<Sizes>("channels", {16, 32},
                                     "the channels of each convolution, which ReLU and 2x2 max pooling follow",
                                     size_range)),
        kernel_(options.get<std::int64_t>("kernel", 5,
                                          "the side of each convolution, which is padded to keep the image's size",
                                          {.min = 1, .max = 99})),
        hidden_(options.get<Sizes>("hidden", {}, "the widths of linear layers before the last", size_range)),
        classes_(options.get<std::int64_t>("classes", 10, "how many classes there are", size_range)),
        dropout_(read_dropout(options)) {
    if (input_.size() != 3) options.reject("input", "\"input\" for torch.cnn must be [channels, height, width]");
    if (kernel_ % 2 == 0) options.reject("kernel", "\"kernel\" for torch.cnn must be odd");
    if (channels_.empty() || channels_.size() > 16 || std::min(input_[1], input_[2]) >> channels_.size() == 0)
      options.reject("channels", "torch.cnn needs at least one convolution, and no more than can each halve the image");
  }

  nn::AnyModule build() const override {
    auto stack = std::make_shared<Stack>(input_);
    std::int64_t from = input_[0];
    for (const std::int64_t to : channels_) {
      stack->push_back(nn::Conv2d(nn::Conv2dOptions(std::exchange(from, to), to, kernel_).padding(kernel_ / 2)));
      stack->push_back(nn::ReLU());
      stack->push_back(nn::MaxPool2d(2));
    }
    stack->push_back(nn::Flatten());
    if (dropout_ > 0) stack->push_back(nn::Dropout(dropout_));
    Sizes widths = hidden_;
    widths.insert(widths.begin(), from * (input_[1] >> channels_.size()) * (input_[2] >> channels_.size()));
    widths.push_back(classes_);
    stack->add_dense(widths, dropout_);
    return nn::AnyModule(stack);
  }

 private:
  Sizes input_;
  Sizes channels_;
  std::int64_t kernel_;
  Sizes hidden_;
  std::int64_t classes_;
  double dropout_;
};

}  // namespace

void add_models(Registry& registry) {
  registry.add<Mlp>("torch.mlp", "Linear layers with ReLU between them, on flattened inputs.");
  registry.add<Cnn>("torch.cnn", "Convolutions with ReLU and max pooling, and then linear layers.");
}

}  // namespace muster::torch_module
