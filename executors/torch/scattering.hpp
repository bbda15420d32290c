#pragma once

#include <array>

#include <ATen/core/Tensor.h>

namespace muster::torch_module {

/// The scattering transform of Bruna and Mallat (2013), with 2 scales and 8 angles: the local means of an image, of its
/// wavelets' magnitudes, and of those magnitudes' own wavelets. Its filters and padding are Kymatio's.
class Scattering {
 public:
  /// Each channel of an image gives this many, with sides that are a quarter as long.
  static constexpr std::int64_t paths = 81;
  static constexpr std::int64_t shrinkage = 4;

  /// For images like these, which are [rows, channels, height, width].
  explicit Scattering(const at::Tensor& images);
  bool fits(const at::Tensor& images) const { return images.size(2) == sides_[0] && images.size(3) == sides_[1]; }
  /// Each three paths are normalised together, within each image, so that no statistic of the data is needed.
  at::Tensor operator()(const at::Tensor& images) const;

 private:
  at::Tensor transform(const at::Tensor& planes) const;

  std::array<std::int64_t, 2> sides_;
  std::array<std::int64_t, 2> padded_;
  /// The wavelets' spectra. The coarse ones are cut into quarters, and hold each value twice, for complex numbers.
  at::Tensor fine_;
  at::Tensor coarse_;
  /// By scale and side: the matrix that blurs, subsamples and crops along it.
  std::array<std::array<at::Tensor, 2>, 2> blurs_;
};

}  // namespace muster::torch_module
