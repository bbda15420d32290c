#pragma once

// OpenSSL's primitives, as secure aggregation uses them. Keys and secrets are raw bytes. All throw Error.

#include <span>
#include <string>

#include "wire/openssl.hpp"

namespace muster::secure {

inline constexpr std::size_t secret_bytes = 32;
std::string new_secret();

/// X25519.
class KeyPair {
 public:
  explicit KeyPair(const std::string& secret);
  std::string public_key() const;
  /// A key that only this pair and the holder of `theirs` can derive, and only for `purpose`.
  std::string agree(const std::string& theirs, const std::string& purpose) const;

 private:
  openssl::Key key_;
};

/// HKDF with SHA-256, for a key of 16 bytes.
std::string derive_key(const std::string& secret, const std::string& purpose);

/// AES-128-GCM, under a key that seals nothing else.
std::string seal(const std::string& key, const std::string& text);
std::string unseal(const std::string& key, const std::string& sealed);

/// An endless run of random words, from AES-128-CTR, to add or to subtract.
class Mask {
 public:
  Mask(const std::string& key, bool subtracts);
  /// Takes the next words. For std::uint32_t and std::uint64_t, and at most `block` of them.
  template <class Word>
  void apply(std::span<Word> words);

  static constexpr std::size_t block = 2048;

 private:
  openssl::Owned<EVP_CIPHER_CTX, EVP_CIPHER_CTX_free> cipher_;
  bool subtracts_;
};

}  // namespace muster::secure
