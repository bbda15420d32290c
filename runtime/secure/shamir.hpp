#pragma once

// Shamir's sharing of 32-byte secrets, as five numbers modulo 2^61 - 1.

#include <cstdint>
#include <string>
#include <vector>

namespace muster::secure {

inline constexpr std::size_t share_bytes = 40;

/// One share for each of `holders`. Any `threshold` of them give the secret, and fewer say nothing of it.
std::vector<std::string> split_secret(const std::string& secret, std::size_t holders, std::size_t threshold);

/// Recovers secrets from the shares of the same few holders.
class Recovery {
 public:
  /// Their places among all holders, from 0.
  explicit Recovery(const std::vector<std::size_t>& holders);
  /// `shares` are in the same order. Throws Error if they cannot be those of one secret.
  std::string secret(const std::vector<std::string>& shares) const;

 private:
  std::vector<std::uint64_t> weights_;
};

}  // namespace muster::secure
