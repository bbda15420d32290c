#include <fmt/format.h>
#include <torch/nn/init.h>
#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/container/modulelist.h>

#include "feed.hpp"
#include "models.hpp"

namespace muster::torch_module {
namespace {

std::shared_ptr<Convolution> convolution(std::int64_t from, std::int64_t to, std::int64_t kernel,
                                         std::int64_t stride = 1, bool bias = false) {
  auto layer =
      std::make_shared<Convolution>(nn::Conv2dOptions(from, to, kernel).stride(stride).padding(kernel / 2).bias(bias));
  nn::init::kaiming_normal_(layer->weight, 0, torch::kFanOut, torch::kReLU);
  return layer;
}

/// Two 3x3 convolutions, or a bottleneck of three that strides in the middle one, beside a shortcut.
class Residual final : public nn::Module {
 public:
  Residual(std::int64_t from, std::int64_t width, std::int64_t stride, bool bottleneck) {
    const std::int64_t to = bottleneck ? 4 * width : width;
    if (bottleneck) add(from, width, 1, 1);
    add(bottleneck ? width : from, width, 3, stride);
    add(width, to, bottleneck ? 1 : 3, 1);
    if (stride != 1 || from != to)
      shortcut_ = register_module("downsample", nn::Sequential(convolution(from, to, 1, stride), nn::BatchNorm2d(to)));
  }

  at::Tensor forward(const at::Tensor& inputs) {
    at::Tensor values = inputs;
    for (auto& [convolve, norm] : stages_)
      values = norm(convolve->forward(values.is_same(inputs) ? values : values.relu_()));
    return values.add_(shortcut_ ? shortcut_->forward(inputs) : inputs).relu_();
  }

 private:
  void add(std::int64_t from, std::int64_t to, std::int64_t kernel, std::int64_t stride) {
    const std::size_t number = stages_.size() + 1;
    const auto convolve = register_module(fmt::format("conv{}", number), convolution(from, to, kernel, stride));
    stages_.emplace_back(convolve, register_module(fmt::format("bn{}", number), nn::BatchNorm2d(to)));
  }

  std::vector<std::pair<std::shared_ptr<Convolution>, nn::BatchNorm2d>> stages_;
  nn::Sequential shortcut_{nullptr};
};

class ResNetModule final : public nn::Module, public FixedFeatures {
 public:
  ResNetModule(int depth, std::int64_t channels, std::int64_t classes, bool frozen)
      : frozen_(frozen),
        stem_(register_module("conv1", convolution(channels, 64, 7, 2))),
        norm_(register_module("bn1", nn::BatchNorm2d(64))) {
    std::int64_t from = 64;
    for (std::int64_t width = 64; const int blocks : depth == 18 ? std::array{2, 2, 2, 2} : std::array{3, 4, 6, 3}) {
      nn::Sequential layer;
      for (int block = 0; block < blocks; ++block) {
        layer->push_back(std::make_shared<Residual>(from, width, block == 0 && width > 64 ? 2 : 1, depth == 50));
        from = depth == 50 ? 4 * width : width;
      }
      layers_.emplace_back(register_module(fmt::format("layer{}", layers_.size() + 1), layer));
      width *= 2;
    }
    for (const at::Tensor& parameter : parameters()) parameter.set_requires_grad(!frozen);
    head_ = register_module("fc", std::make_shared<Dense>(from, classes));
    use_channels_last(*this);
  }

  at::Tensor forward(const at::Tensor& inputs) { return head(features(inputs)); }

  bool has_features() const override { return frozen_; }
  at::Tensor head(const at::Tensor& features) override { return head_->forward(features); }
  at::Tensor features(const at::Tensor& inputs) override {
    at::Tensor values = at::max_pool2d(norm_(stem_->forward(channels_last(as_images(inputs)))).relu_(), 3, 2, 1);
    for (nn::Sequential& layer : layers_) values = layer->forward(values);
    return values.mean({2, 3});
  }

 private:
  bool frozen_;
  std::shared_ptr<Convolution> stem_;
  nn::BatchNorm2d norm_;
  std::vector<nn::Sequential> layers_;
  std::shared_ptr<Dense> head_;
};

class UNetModule final : public nn::Module {
 public:
  UNetModule(const Sizes& widths, std::int64_t channels, std::int64_t classes, std::string norm, Activation activation)
      : norm_(std::move(norm)), activation_(activation) {
    for (const std::int64_t width : widths) down_->push_back(twice(std::exchange(channels, width), width));
    for (std::size_t level = widths.size() - 1; level > 0; --level) {
      up_->push_back(
          std::make_shared<UpConvolution>(nn::ConvTranspose2dOptions(widths[level], widths[level - 1], 2).stride(2)));
      merge_->push_back(twice(2 * widths[level - 1], widths[level - 1]));
    }
    head_ = register_module("head", std::make_shared<Convolution>(widths.front(), classes, 1));
    use_channels_last(*this);
  }

  at::Tensor forward(const at::Tensor& inputs) {
    // Sides are padded until every level can halve them, and the scores are cropped back.
    const std::int64_t unit = std::int64_t{1} << up_->size();
    at::Tensor values = channels_last(as_images(inputs));
    const std::int64_t height = values.size(2);
    const std::int64_t width = values.size(3);
    values = at::constant_pad_nd(values, {0, (unit - (width % unit)) % unit, 0, (unit - (height % unit)) % unit});
    std::vector<at::Tensor> skipped;
    for (const auto& level : *down_) {
      values = level->as<nn::Sequential>()->forward(skipped.empty() ? values : at::max_pool2d(values, 2));
      skipped.push_back(values);
    }
    for (std::size_t level = 0; level < up_->size(); ++level) {
      skipped.pop_back();
      values = merge_[level]->as<nn::Sequential>()->forward(
          at::cat({skipped.back(), up_[level]->as<UpConvolution>()->forward(values)}, 1));
    }
    return head_->forward(values).slice(2, 0, height).slice(3, 0, width);
  }

 private:
  nn::Sequential twice(std::int64_t from, std::int64_t to) const {
    const bool by_batch = norm_ != "group" && norm_ != "none";
    nn::Sequential layers;
    for (const std::int64_t width : {from, to}) {
      layers->push_back(convolution(width, to, 3, 1, norm_ == "none"));
      if (by_batch) layers->push_back(nn::BatchNorm2d(to));
      if (norm_ == "group") layers->push_back(group_norm_for(to));
      activation_.add_to(*layers, by_batch);
    }
    return layers;
  }

  std::string norm_;
  Activation activation_;
  nn::ModuleList down_ = register_module("down", nn::ModuleList());
  nn::ModuleList up_ = register_module("up", nn::ModuleList());
  nn::ModuleList merge_ = register_module("merge", nn::ModuleList());
  std::shared_ptr<Convolution> head_;
};

class ResNet final : public TorchModel {
 public:
  explicit ResNet(Options& options)
      : TorchModel(options),
        depth_(std::stoi(options.choice("depth", {"18", "34", "50"}, "the number of layers"))),
        outputs_(options, 1000),
        frozen_(!optional_choice(options, "features", {"frozen"},
                                 "frozen, to train only the last layer on features that are computed once")
                     .empty()) {}

  int channels() const override { return 3; }
  nn::AnyModule build(const DataSpec& data) const override {
    return nn::AnyModule(
        std::make_shared<ResNetModule>(depth_, channels_of(*this, data), outputs_.count(data), frozen_));
  }

 private:
  int depth_;
  Outputs outputs_;
  bool frozen_;
};

class UNet final : public TorchModel {
 public:
  explicit UNet(Options& options)
      : TorchModel(options),
        widths_(options.get<Sizes>("channels", {16, 32, 64}, "the channels of each level, which halves the image",
                                   {.min = 1, .max = 8192})),
        outputs_(options, 2),
        norm_(optional_choice(options, "norm", {"batch", "group", "none"},
                              "after each convolution: batch, which is the default, group or none")),
        activation_(options) {
    if (widths_.empty() || widths_.size() > 8) options.reject("channels", "torch.unet needs 1 to 8 levels");
  }

  int channels() const override { return 3; }
  nn::AnyModule build(const DataSpec& data) const override {
    return nn::AnyModule(
        std::make_shared<UNetModule>(widths_, channels_of(*this, data), outputs_.count(data), norm_, activation_));
  }

 private:
  Sizes widths_;
  Outputs outputs_;
  std::string norm_;
  Activation activation_;
};

}  // namespace

void add_vision_models(Registry& registry) {
  registry.add<ResNet>("torch.resnet", "ResNet-18, 34 or 50, under the names of torchvision and timm.");
  registry.add<UNet>("torch.unet", "A U-Net, which scores each pixel of an image of any size.");
}

}  // namespace muster::torch_module
