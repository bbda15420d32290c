#pragma once

// The exact privacy of the Gaussian mechanism (Balle and Wang, 2018). `mu` is the largest L2 norm of what is released,
// over the noise's deviation. Releases compose as the root of the sum of their squared mu.

#include <span>

namespace muster {

class Context;

/// The least delta that can be promised. Noise is drawn from 64 bits, so it never passes 9.5 deviations, and the tail
/// that it lacks must be far smaller than delta.
inline constexpr double least_delta = 1e-12;

double gaussian_delta(double mu, double epsilon);
/// The least epsilon at this delta.
double gaussian_epsilon(double mu, double delta);
/// The largest mu that keeps to both.
double gaussian_mu(double epsilon, double delta);

/// Adds Gaussian noise from Context::secure_random to each value.
void add_noise(std::span<double> values, double deviation, const Context& context);

}  // namespace muster
