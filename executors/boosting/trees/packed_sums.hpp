#pragma once

// Histograms as they travel without masks. Most sums need about half of their 64 bits, and those of empty bins none. So
// each block of slots has a byte with the width of its gradients and one with that of its hessians, and then those
// values at that width, with the sign in the lowest bit.

#include <span>

#include "tree.hpp"

namespace muster::boosting {

std::vector<std::uint8_t> pack_sums(std::span<const Sums> sums);
/// Adds what they stand for to `sums`. Returns false unless they are exactly so many.
bool add_packed_sums(std::span<const std::uint8_t> packed, std::span<Sums> sums);

}  // namespace muster::boosting
