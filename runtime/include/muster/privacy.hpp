#pragma once

// The exact privacy of the Gaussian mechanism (Balle and Wang, 2018). `mu` is the largest L2 norm of what is released,
// over the noise's deviation. Releases compose as the root of the sum of their squared mu.

namespace muster {

double gaussian_delta(double mu, double epsilon);
/// The least epsilon at this delta.
double gaussian_epsilon(double mu, double delta);
/// The largest mu that keeps to both.
double gaussian_mu(double epsilon, double delta);

}  // namespace muster
