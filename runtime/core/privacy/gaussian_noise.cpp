#include <cmath>
#include <numbers>

#include <muster/context.hpp>
#include <muster/privacy.hpp>

namespace muster {

/// By Box and Muller's transform, from 64 bits for each value.
void add_noise(std::span<double> values, double deviation, const Context& context) {
  std::vector<std::uint64_t> bits(values.size() + 1);
  context.secure_random(std::as_writable_bytes(std::span(bits)));
  for (std::size_t i = 0; i < values.size(); i += 2) {
    const double radius = deviation * std::sqrt(-2 * std::log((static_cast<double>(bits[i]) + 0.5) * 0x1p-64));
    const double angle = 2 * std::numbers::pi * static_cast<double>(bits[i + 1]) * 0x1p-64;
    values[i] += radius * std::cos(angle);
    if (i + 1 < values.size()) values[i + 1] += radius * std::sin(angle);
  }
}

}  // namespace muster
