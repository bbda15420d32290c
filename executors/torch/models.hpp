#pragma once

// What the built-in models share.

#include <muster/torch.hpp>

#include "components.hpp"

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
