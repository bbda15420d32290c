#include "scattering.hpp"

#include <numbers>

#include <ATen/ATen.h>

#include <muster/error.hpp>

namespace muster::torch_module {
namespace {

using Sides = std::array<std::int64_t, 2>;

constexpr int angles = 8;
/// The deviation of the finer scale's Gaussian, in pixels.
constexpr double finest = 0.8;
/// Kymatio scales its filters with this for pi.
constexpr double rounded_pi = 3.1415;  // NOLINT(modernize-use-std-numbers)

/// Five periods of a side, for a filter that is then wrapped around it.
at::Tensor places_around(std::int64_t side) { return at::arange(-2 * side, 3 * side, at::kDouble); }

/// The spectra of the Morlet wavelets of one scale: waves under an elongated Gaussian, less their mean.
at::Tensor wavelets(const Sides& sides, double scale) {
  const double deviation = finest * scale;
  const at::Tensor down = places_around(sides[0]).unsqueeze(1);
  const at::Tensor right = places_around(sides[1]);
  const auto wrapped = [&](const at::Tensor& values) { return values.view({5, sides[0], 5, sides[1]}).sum({0, 2}); };
  std::vector<at::Tensor> spectra;
  for (int turn = 0; turn < angles; ++turn) {
    const double angle = (3 - turn) * std::numbers::pi / angles;
    const at::Tensor along = (down * std::cos(angle)) + (right * std::sin(angle));
    const at::Tensor across = ((right * std::cos(angle)) - (down * std::sin(angle))) / 2;
    const at::Tensor envelope = ((along.square() + across.square()) / (-2 * deviation * deviation)).exp() /
                                (4 * rounded_pi * deviation * deviation);
    const at::Tensor wave = wrapped(at::polar(envelope, along * (0.75 * std::numbers::pi / scale)));
    spectra.push_back(at::real(at::fft_fft2(wave - (wrapped(envelope) * (wave.sum() / envelope.sum())))));
  }
  return at::stack(spectra);
}

/// For values that lie `spacing` pixels apart along a padded side. It is [values, outputs].
at::Tensor blur_matrix(std::int64_t side, std::int64_t spacing) {
  const double variance = 4 * finest * finest;
  const at::Tensor gaussian =
      (places_around(side).square() / (-2 * variance)).exp() / std::sqrt(2 * rounded_pi * variance);
  const at::Tensor spectrum = at::fft_fft(gaussian.view({5, side}).sum(0));
  const std::int64_t size = side / spacing;
  const at::Tensor kernel =
      at::real(at::fft_ifft(at::cat({spectrum.slice(0, 0, size / 2), spectrum.slice(0, -size / 2)})));
  const std::int64_t stride = Scattering::shrinkage / spacing;
  const at::Tensor centres = at::arange(stride, size - stride, stride, at::kLong);
  return kernel.take((centres - at::arange(size, at::kLong).unsqueeze(1)).remainder(size));
}

/// [..., height, width] complex values, as [4, ..., height / 2, width] real ones: a block for each quarter.
at::Tensor quarters_of(const at::Tensor& spectra) {
  std::vector<at::Tensor> quarters;
  for (const at::Tensor& half : at::view_as_real(spectra).flatten(-2).chunk(2, -2))
    std::ranges::copy(half.chunk(2, -1), std::back_inserter(quarters));
  return at::stack(quarters);
}

/// Of the planes that have these spectra. `abs` would guard against overflow, at several times the cost.
at::Tensor magnitudes(const at::Tensor& spectra) {
  const at::Tensor squares = at::view_as_real(at::fft_ifft2(spectra)).square_();
  return (squares.select(-1, 0) + squares.select(-1, 1)).sqrt_();
}

}  // namespace

Scattering::Scattering(const at::Tensor& images) : sides_{images.size(2), images.size(3)} {
  if (std::ranges::min(sides_) < 2 * shrinkage) throw Error("scattering takes images of at least 8 by 8 pixels");
  const auto beside_images = [&](const at::Tensor& values) {
    return values.to(images.device(), at::kFloat).contiguous();
  };
  for (const int side : {0, 1}) {
    padded_.at(side) = ((sides_.at(side) / shrinkage) + 2) * shrinkage;
    for (const int scale : {0, 1}) blurs_.at(scale).at(side) = beside_images(blur_matrix(padded_.at(side), 1 + scale));
  }
  fine_ = beside_images(wavelets(padded_, 1)).to(at::kComplexFloat);
  const at::Tensor coarse = wavelets(padded_, 2) / 4;
  coarse_ = beside_images(quarters_of(at::complex(coarse, coarse)));
}

at::Tensor Scattering::transform(const at::Tensor& planes) const {
  const std::int64_t down = padded_[0] - sides_[0];
  const std::int64_t across = padded_[1] - sides_[1];
  const at::Tensor padded = at::reflection_pad2d(planes, {across / 2, (across + 1) / 2, down / 2, (down + 1) / 2});
  const at::Tensor fine = at::cat({padded, magnitudes(at::fft_fft2(padded) * fine_)}, 1);
  // Taking every second pixel of a plane is taking the mean of its spectrum's quarters.
  const at::Tensor quarters = quarters_of(at::fft_fft2(fine)).unsqueeze(3);
  at::Tensor halved = quarters[0] * coarse_[0];
  for (const int quarter : {1, 2, 3}) halved.addcmul_(quarters[quarter], coarse_[quarter]);
  const at::Tensor coarse = magnitudes(at::view_as_complex(halved.flatten(1, 2).unflatten(-1, {-1, 2})));
  const auto blurred = [](const at::Tensor& values, const std::array<at::Tensor, 2>& blur) {
    return values.matmul(blur[1]).mT().contiguous().matmul(blur[0]).mT();
  };
  return at::cat({blurred(fine, blurs_[0]), blurred(coarse, blurs_[1])}, 1);
}

at::Tensor Scattering::operator()(const at::Tensor& images) const {
  // A few planes at a time stay in the cache.
  const std::int64_t count = std::max<std::int64_t>(12'000 / (padded_[0] * padded_[1]), 1);
  std::vector<at::Tensor> parts = images.reshape({-1, 1, sides_[0], sides_[1]}).split(count);
  for (at::Tensor& part : parts) part = transform(part);
  const at::Tensor all = at::cat(parts).reshape({images.size(0), -1, sides_[0] / shrinkage, sides_[1] / shrinkage});
  return at::group_norm(all.contiguous(), all.size(1) / 3);
}

}  // namespace muster::torch_module
