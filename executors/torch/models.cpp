#include "models.hpp"

#include <charconv>

#include <fmt/format.h>
#include <torch/nn/modules/dropout.h>
#include <torch/nn/modules/pooling.h>

#include "feed.hpp"
#include "scattering.hpp"

namespace muster::torch_module {
namespace {

/// An nn.Sequential, with its parameters named by position, that first gives each sample the shape that it expects.
class Stack final : public nn::SequentialImpl, public FixedFeatures {
 public:
  /// With `scatters`, `sample` is the shape of the features.
  Stack(Sizes sample, bool scatters) : sample_(std::move(sample)), scatters_(scatters) {}

  at::Tensor forward(const at::Tensor& inputs) { return head(scatters_ ? features(inputs) : inputs); }

  bool has_features() const override { return scatters_; }
  at::Tensor features(const at::Tensor& inputs) override {
    if (const at::Tensor images = as_images(inputs); !scattering_ || !scattering_->fits(images))
      scattering_.emplace(images);
    return (*scattering_)(inputs);
  }

  at::Tensor head(const at::Tensor& inputs) override {
    Sizes shape = sample_;
    shape.insert(shape.begin(), inputs.size(0));
    if (c10::multiply_integers(shape) != inputs.numel() ||
        (shape.size() > 2 && inputs.dim() > 2 && inputs.sizes() != shape))
      throw Error(fmt::format(
          "the model takes samples of shape {}, but the dataset's {}have shape {}; {}", to_string(sample_),
          scatters_ ? "features " : "", to_string(inputs.sizes().slice(1).vec()),
          sample_.size() > 1
              ? "set the model's \"input\", or data.resize"
              : fmt::format("begin the model's \"layers\" with {}", c10::multiply_integers(inputs.sizes().slice(1)))));
    const at::Tensor samples = inputs.reshape(shape);
    return SequentialImpl::forward(samples.dim() == 4 ? channels_last(samples) : samples);
  }

  /// Linear layers through these widths, with the activation and any dropout between them.
  void add_dense(const Sizes& widths, const Activation& activation, double dropout) {
    for (std::size_t i = 1; i < widths.size(); ++i) {
      push_back(std::make_shared<Dense>(widths[i - 1], widths[i]));
      if (i + 1 == widths.size()) break;
      activation.add_to(*this);
      if (dropout > 0) push_back(nn::Dropout(dropout));
    }
  }

 private:
  Sizes sample_;
  bool scatters_;
  std::optional<Scattering> scattering_;
};

bool read_scattering(Options& options) {
  return !optional_choice(options, "features", {"scattering"}, "scattering, for fixed features of images as the inputs")
              .empty();
}

/// Channels, height and width, which are Fashion-MNIST's unless the job's `data` says otherwise.
Sizes image_shape(const Model& model, const DataSpec& data) {
  const Sizes size = data.resize.empty() ? Sizes{28, 28} : data.resize;
  return {channels_of(model, data), size[0], size[1]};
}

Sizes scattered_shape(const Sizes& image) {
  return {image[0] * Scattering::paths, image[1] / Scattering::shrinkage, image[2] / Scattering::shrinkage};
}

double read_dropout(Options& options) {
  return options.get("dropout", 0.0, "the share of hidden values dropped in training", {.min = 0, .max = 0.99});
}

/// 0 stands for `auto`.
Sizes read_layers(Options& options) {
  Sizes layers;
  for (const std::string& text : options.required<std::vector<std::string>>(
           "layers", "the widths, from the inputs to the outputs; for a table or features, the first may be auto")) {
    double width = 0;
    const bool whole =
        std::from_chars(text.data(), text.data() + text.size(), width).ptr == text.data() + text.size() &&
        width >= size_range.min && width <= size_range.max && width == std::trunc(width);
    if (!whole && (text != "auto" || !layers.empty()))
      options.reject("layers", fmt::format("\"layers\" for torch.mlp must be whole numbers from 1 to {:.0f}, or auto "
                                           "for the first, not \"{}\"",
                                           size_range.max, text));
    layers.push_back(static_cast<std::int64_t>(width));
  }
  if (layers.size() == 1) options.reject("layers", "torch.mlp needs at least two widths: the inputs and the classes");
  return layers;
}

/// A number is one input, and a categorical column one for each category.
std::int64_t table_inputs(const DataSpec& data) {
  auto count = std::ssize(data.numeric_columns());
  for (const auto& [column, categories] : data.categorical) count += data.columns.empty() ? 0 : std::ssize(categories);
  return count;
}

class Mlp final : public TorchModel {
 public:
  explicit Mlp(Options& options)
      : TorchModel(options),
        layers_(read_layers(options)),
        dropout_(read_dropout(options)),
        activation_(options),
        scatters_(read_scattering(options)) {}

  int channels() const override { return scatters_ ? 1 : 0; }

  void check(const JobInfo& job) const override {
    const std::int64_t inputs = table_inputs(job.data);
    if (scatters_ && inputs > 0)
      throw InputError("\"features: scattering\" is for images, and the job lists data.columns");
    if (inputs == 0 && layers_.front() == 0 && !scatters_)
      throw InputError("\"auto\" in the model's \"layers\" counts a table's inputs, and the job has no data.columns");
    if (inputs > 0 && layers_.front() > 0 && layers_.front() != inputs)
      throw InputError(
          fmt::format("the model takes {0} inputs, but data.columns gives {1}, with one for each category; "
                      "begin the model's \"layers\" with {1}, or with auto",
                      layers_.front(), inputs));
    if (!job.data.classes.empty() && layers_.back() != std::ssize(job.data.classes))
      throw InputError(
          fmt::format("the model has {0} outputs, but the job lists {1} classes; end its \"layers\" with {1}",
                      layers_.back(), job.data.classes.size()));
  }

  nn::AnyModule build(const DataSpec& data) const override {
    Sizes layers = layers_;
    if (layers.front() == 0)
      layers.front() =
          scatters_ ? c10::multiply_integers(scattered_shape(image_shape(*this, data))) : table_inputs(data);
    auto stack = std::make_shared<Stack>(Sizes{layers.front()}, scatters_);
    stack->add_dense(layers, activation_, dropout_);
    return nn::AnyModule(stack);
  }

 private:
  Sizes layers_;
  double dropout_;
  Activation activation_;
  bool scatters_;
};

class Cnn final : public TorchModel {
 public:
  explicit Cnn(Options& options)
      : TorchModel(options),
        input_(options.optional<Sizes>(
            "input", "an image's channels, height and width; by default from `data`, or else [1, 28, 28]",
            {.min = 1, .max = 1e5})),
        channels_(options.get<Sizes>("channels", {16, 32},
                                     "the channels of each convolution, which ReLU and 2x2 max pooling follow",
                                     size_range)),
        kernel_(options.get<std::int64_t>("kernel", 5,
                                          "the side of each convolution, which is padded to keep the image's size",
                                          {.min = 1, .max = 99})),
        hidden_(options.get<Sizes>("hidden", {}, "the widths of linear layers before the last", size_range)),
        stride_(
            options
                .optional<std::int64_t>("stride", "the stride of each convolution; 1 by default", {.min = 1, .max = 99})
                .value_or(1)),
        outputs_(options, 10),
        dropout_(read_dropout(options)),
        activation_(options),
        has_norm_(optional_choice(options, "norm", {"none", "group"},
                                  "group, for a GroupNorm after each convolution") == "group"),
        scatters_(read_scattering(options)) {
    if (input_ && input_->size() != 3)
      options.reject("input", "\"input\" for torch.cnn must be [channels, height, width]");
    if (kernel_ % 2 == 0) options.reject("kernel", "\"kernel\" for torch.cnn must be odd");
    if (channels_.empty() || channels_.size() > 16 || (input_ && too_small(*input_)))
      options.reject("channels", too_many);
  }

  int channels() const override { return input_ ? static_cast<int>(input_->front()) : 1; }

  nn::AnyModule build(const DataSpec& data) const override {
    const Sizes image = input_.value_or(image_shape(*this, data));
    const Sizes input = scatters_ ? scattered_shape(image) : image;
    if (too_small(input)) throw Error(too_many);
    auto stack = std::make_shared<Stack>(input, scatters_);
    std::int64_t from = input[0];
    for (const std::int64_t to : channels_) {
      stack->push_back(std::make_shared<Convolution>(
          nn::Conv2dOptions(std::exchange(from, to), to, kernel_).stride(stride_).padding(kernel_ / 2)));
      if (has_norm_) stack->push_back(group_norm_for(to));
      // The two commute, and in this order the activation has a quarter of the values to do.
      stack->push_back(nn::MaxPool2d(2));
      activation_.add_to(*stack);
    }
    stack->push_back(nn::Flatten());
    if (dropout_ > 0) stack->push_back(nn::Dropout(dropout_));
    Sizes widths = hidden_;
    widths.insert(widths.begin(), from * last_side(input[1]) * last_side(input[2]));
    widths.push_back(outputs_.count(data));
    stack->add_dense(widths, activation_, dropout_);
    use_channels_last(*stack);
    return nn::AnyModule(stack);
  }

 private:
  static constexpr const char* too_many =
      "torch.cnn needs at least one convolution, and no more than can each halve the image";
  std::int64_t last_side(std::int64_t side) const {
    for (std::size_t level = 0; level < channels_.size(); ++level) side = (side + stride_ - 1) / stride_ / 2;
    return side;
  }
  bool too_small(const Sizes& input) const { return last_side(std::min(input[1], input[2])) == 0; }

  std::optional<Sizes> input_;
  Sizes channels_;
  std::int64_t kernel_;
  Sizes hidden_;
  std::int64_t stride_;
  Outputs outputs_;
  double dropout_;
  Activation activation_;
  bool has_norm_;
  bool scatters_;
};

}  // namespace

void add_models(Registry& registry) {
  registry.add<Mlp>("torch.mlp", "Linear layers with ReLU between them, on flattened inputs.");
  registry.add<Cnn>("torch.cnn", "Convolutions with ReLU and max pooling, and then linear layers.");
}

}  // namespace muster::torch_module
