#pragma once

// What the built-in models share.

#include <numeric>

#include <torch/nn/modules/activation.h>
#include <torch/nn/modules/container/sequential.h>

#include <muster/text.hpp>
#include <muster/torch.hpp>

#include "components.hpp"
#include "tapped_layers.hpp"

namespace muster::torch_module {

namespace nn = torch::nn;
using Sizes = std::vector<std::int64_t>;

inline constexpr Range size_range{.min = 1, .max = 1e7};

/// A model's option `classes`.
class Outputs {
 public:
  Outputs(Options& options, std::int64_t fallback)
      : given_(options.optional<std::int64_t>(
            "classes",
            "how many outputs; by default one for each of data.classes, one for a regression, or else " +
                std::to_string(fallback),
            size_range)),
        fallback_(fallback) {}

  std::int64_t count(const DataSpec& data) const {
    if (given_) return *given_;
    if (data.regression()) return 1;
    return data.classes.empty() ? fallback_ : std::ssize(data.classes);
  }

 private:
  std::optional<std::int64_t> given_;
  std::int64_t fallback_;
};

/// As Options::choice, but empty by default, so that a job which leaves the option out is stored without it.
inline std::string optional_choice(Options& options, const std::string& key, const std::vector<std::string>& choices,
                                   const std::string& help) {
  const auto given = options.optional<std::string>(key, help);
  if (given && std::ranges::count(choices, *given) == 0)
    options.reject(key, "this model has no " + key + " \"" + *given + "\"" + suggest(*given, choices));
  return given.value_or("");
}

/// A model's option `activation`.
class Activation {
 public:
  explicit Activation(Options& options)
      : is_tanh_(optional_choice(options, "activation", {"relu", "tanh"}, "relu, which is the default, or tanh") ==
                 "tanh") {}

  void add_to(nn::SequentialImpl& layers, bool in_place = false) const {
    if (is_tanh_)
      layers.push_back(nn::Tanh());
    else
      layers.push_back(nn::ReLU(in_place));
  }

 private:
  bool is_tanh_;
};

/// In 8 groups, or in 4, 2 or 1 if those do not divide the channels.
inline std::shared_ptr<GroupNorm> group_norm_for(std::int64_t channels) {
  return std::make_shared<GroupNorm>(std::gcd(channels, 8), channels);
}

inline at::Tensor as_images(const at::Tensor& inputs) {
  if (inputs.dim() != 4)
    throw Error("the model takes images, but the dataset's samples have shape " +
                to_string(inputs.sizes().slice(1).vec()));
  return inputs;
}

inline std::int64_t channels_of(const Model& model, const DataSpec& data) {
  return data.channels > 0 ? data.channels : model.channels();
}

/// The layout in which convolution and pooling are fastest. `to` also restrides one channel, as `contiguous` would not.
inline at::Tensor channels_last(const at::Tensor& images) {
  return images.to(images.options(), false, false, at::MemoryFormat::ChannelsLast);
}

inline void use_channels_last(nn::Module& module) {
  for (const at::Tensor& parameter : module.parameters())
    if (parameter.dim() == 4) parameter.set_data(channels_last(parameter.detach()));
}

}  // namespace muster::torch_module
