#pragma once

// What compress() and expand() agree on.

#include <cstdint>
#include <utility>

namespace muster::packing {

inline constexpr std::size_t code_block = 512;
inline constexpr std::size_t place_block = 4096;

inline std::size_t blocks_of(std::size_t count, std::size_t block) { return (count + block - 1) / block; }

/// A random choice of `kept` of `size` values: one from each of so many equal stretches.
struct RandomChoice {
  __extension__ using Wide = unsigned __int128;
  std::size_t size;
  std::size_t kept;
  std::uint64_t seed;

  /// No earlier stretch reaches `place`.
  std::size_t stretch_near(std::size_t place) const { return static_cast<std::size_t>(Wide{place} * kept / size); }
  std::size_t start(std::size_t stretch) const { return static_cast<std::size_t>(Wide{stretch} * size / kept); }
  std::size_t place(std::size_t stretch) const {
    // SplitMix64.
    std::uint64_t mixed = seed + (stretch * 0x9e3779b97f4a7c15);
    mixed = (mixed ^ (mixed >> 30U)) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ (mixed >> 27U)) * 0x94d049bb133111eb;
    return start(stretch) + ((mixed ^ (mixed >> 31U)) % (start(stretch + 1) - start(stretch)));
  }
};

}  // namespace muster::packing
