#include "secure/shamir.hpp"

#include <array>
#include <cstring>

#include <muster/error.hpp>

#include "core/base/digest.hpp"
#include "secure/primitives.hpp"

namespace muster::secure {
namespace {

constexpr std::uint64_t prime = (std::uint64_t{1} << 61U) - 1;
constexpr std::size_t limb_bytes = 7;
using Limbs = std::array<std::uint64_t, share_bytes / 8>;

std::uint64_t times(std::uint64_t a, std::uint64_t b) {
  __extension__ using Wide = unsigned __int128;
  const Wide product = Wide{a} * b;
  return (static_cast<std::uint64_t>(product & prime) + static_cast<std::uint64_t>(product >> 61U)) % prime;
}

/// By Fermat's little theorem.
std::uint64_t inverse(std::uint64_t value) {
  std::uint64_t result = 1;
  for (std::uint64_t power = prime - 2; power > 0; power >>= 1U, value = times(value, value))
    if ((power & 1U) != 0) result = times(result, value);
  return result;
}

}  // namespace

std::vector<std::string> split_secret(const std::string& secret, std::size_t holders, std::size_t threshold) {
  // From the highest power down. The last is the secret.
  std::vector<Limbs> coefficients(threshold);
  random_bytes(std::as_writable_bytes(std::span(coefficients).first(threshold - 1)));
  for (std::size_t limb = 0; limb < Limbs().size(); ++limb)
    secret.copy(reinterpret_cast<char*>(&coefficients.back()[limb]), limb_bytes, limb * limb_bytes);
  std::vector<std::string> shares;
  for (std::uint64_t x = 1; x <= holders; ++x) {
    Limbs value{};
    for (const Limbs& coefficient : coefficients)
      for (std::size_t limb = 0; limb < value.size(); ++limb)
        value[limb] = (times(value[limb], x) + (coefficient[limb] & prime)) % prime;
    shares.emplace_back(reinterpret_cast<const char*>(value.data()), share_bytes);
  }
  return shares;
}

Recovery::Recovery(const std::vector<std::size_t>& holders) {
  // Lagrange's basis at zero.
  for (const std::size_t own : holders) {
    std::uint64_t above = 1;
    std::uint64_t below = 1;
    for (const std::size_t other : holders) {
      if (other == own) continue;
      above = times(above, other + 1);
      below = times(below, (prime + other - own) % prime);
    }
    weights_.push_back(times(above, inverse(below)));
  }
}

std::string Recovery::secret(const std::vector<std::string>& shares) const {
  Limbs sum{};
  for (std::size_t i = 0; i < weights_.size(); ++i) {
    if (shares.at(i).size() != share_bytes) throw Error("a share is malformed");
    Limbs share{};
    std::memcpy(share.data(), shares[i].data(), share_bytes);
    for (std::size_t limb = 0; limb < sum.size(); ++limb)
      sum[limb] = (sum[limb] + times(share[limb] % prime, weights_[i])) % prime;
  }
  // A wrong share all but surely leaves bits set beyond the secret's.
  if (sum.back() >> 32U != 0 || std::ranges::any_of(sum, [](std::uint64_t limb) { return limb >> 56U != 0; }))
    throw Error("the shares of a secret do not fit together");
  std::string secret;
  for (const std::uint64_t& limb : sum) secret.append(reinterpret_cast<const char*>(&limb), limb_bytes);
  return secret.substr(0, secret_bytes);
}

}  // namespace muster::secure
