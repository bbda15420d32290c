#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <string_view>

// Hashes that depend on no seed and no build, so that every job at a site holds out the same samples.
namespace muster::datasets {

/// SplitMix64's finish, which scatters values that differ in few bits.
constexpr std::uint64_t scattered(std::uint64_t value) {
  value = (value ^ (value >> 30U)) * 0xbf58476d1ce4e5b9;
  value = (value ^ (value >> 27U)) * 0x94d049bb133111eb;
  return value ^ (value >> 31U);
}

/// FNV-1a, scattered.
constexpr std::uint64_t hash_of(std::string_view bytes) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char letter : bytes) hash = (hash ^ letter) * 0x100000001b3;
  return scattered(hash);
}

/// Of a number in the column with this hash. A row's hash is the sum of its cells', and a missing cell's is 0.
inline std::uint64_t hash_of(std::uint64_t column, float value) {
  return std::isnan(value) ? 0 : scattered(column + std::bit_cast<std::uint32_t>(value + 0.0F));
}

}  // namespace muster::datasets
