#pragma once

#include <muster/samples.hpp>

// All of these take images as f32 [samples, channels, height, width].

namespace muster {

/// Grey becomes colour by repetition, and colour becomes grey by its luma. Throws Error for any other change.
Tensor with_channels(const Tensor& images, int channels);
/// Throws Error unless there is one mean and one deviation, or one for each channel.
void normalize(Tensor& images, const std::vector<double>& mean, const std::vector<double>& deviation);
/// What a crop brings in from beyond the edge is 0, and in a mask is ignored.
void augment(Batch& batch, const Augmentation& augmentation);

}  // namespace muster
