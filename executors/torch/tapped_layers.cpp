#include "tapped_layers.hpp"

namespace muster::torch_module {
namespace {

at::Tensor by_pixel(const at::Tensor& images) {
  return images.permute({0, 2, 3, 1}).reshape({images.size(0), -1, images.size(1)});
}

/// What a convolution's window sees at each of its places, as [rows, places, height * width * channels].
at::Tensor windows_of(const at::Tensor& images, const torch::nn::detail::ConvNdOptions<2>& options) {
  const auto& padding = *std::get<torch::ExpandingArray<2>>(options.padding());
  const auto& kernel = *options.kernel_size();
  const auto& stride = *options.stride();
  const at::Tensor padded =
      at::constant_pad_nd(images.permute({0, 2, 3, 1}), {0, 0, padding[1], padding[1], padding[0], padding[0]})
          .contiguous();
  return padded.unfold(1, kernel[0], stride[0])
      .unfold(2, kernel[1], stride[1])
      .permute({0, 1, 2, 4, 5, 3})
      .reshape({images.size(0), -1, kernel[0] * kernel[1] * images.size(1)});
}

/// `of_weight` makes the weight's two factors, which is spared where that is frozen.
template <class Layer, class Make>
LayerFactors weight_and_bias(const Layer& layer, const at::Tensor& slopes, Make of_weight) {
  LayerFactors all;
  if (layer.weight.requires_grad()) {
    const auto [left, right] = of_weight();
    all.push_back({layer.weight, left, right});
  }
  if (layer.bias.defined() && layer.bias.requires_grad()) all.push_back({layer.bias, slopes});
  return all;
}

}  // namespace

LayerFactors factors_of(const torch::nn::LinearImpl& layer, const at::Tensor& input, const at::Tensor& slope) {
  const at::Tensor slopes = slope.unsqueeze(1);
  return weight_and_bias(layer, slopes, [&] { return std::pair(slopes, input.unsqueeze(1)); });
}

LayerFactors factors_of(const torch::nn::Conv2dImpl& layer, const at::Tensor& input, const at::Tensor& slope) {
  const at::Tensor slopes = by_pixel(slope);
  return weight_and_bias(layer, slopes, [&] { return std::pair(slopes, windows_of(input, layer.options)); });
}

LayerFactors factors_of(const torch::nn::ConvTranspose2dImpl& layer, const at::Tensor& input, const at::Tensor& slope) {
  return weight_and_bias(layer, by_pixel(slope),
                         [&] { return std::pair(by_pixel(input), windows_of(slope, layer.options)); });
}

LayerFactors factors_of(const torch::nn::GroupNormImpl& layer, const at::Tensor& input, const at::Tensor& slope) {
  return weight_and_bias(layer, by_pixel(slope), [&] {
    return std::pair(by_pixel(at::group_norm(input, layer.options.num_groups(), {}, {}, layer.options.eps()) * slope),
                     at::Tensor());
  });
}

}  // namespace muster::torch_module
