#include "secure/primitives.hpp"

#include <array>

#include <openssl/core_names.h>
#include <openssl/kdf.h>

#include "core/base/digest.hpp"

namespace muster::secure {
namespace {

using openssl::check;
using Cipher = openssl::Owned<EVP_CIPHER_CTX, EVP_CIPHER_CTX_free>;

constexpr int tag_bytes = 16;

const unsigned char* in(const std::string& text) { return reinterpret_cast<const unsigned char*>(text.data()); }
unsigned char* out(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }

/// Each key is used once, so the nonce can be zero.
Cipher start(const EVP_CIPHER* kind, const std::string& key, bool encrypts) {
  constexpr std::array<unsigned char, 16> nonce{};
  Cipher cipher(EVP_CIPHER_CTX_new());
  check(cipher && key.size() == 16 &&
            EVP_CipherInit_ex(cipher.get(), kind, nullptr, in(key), nonce.data(), encrypts ? 1 : 0) == 1,
        "start a cipher");
  return cipher;
}

}  // namespace

std::string new_secret() {
  std::string secret(secret_bytes, '\0');
  random_bytes(std::as_writable_bytes(std::span(secret)));
  return secret;
}

KeyPair::KeyPair(const std::string& secret)
    : key_(EVP_PKEY_new_raw_private_key(EVP_PKEY_X25519, nullptr, in(secret), secret.size())) {
  check(key_ != nullptr, "make an X25519 key");
}

std::string KeyPair::public_key() const {
  std::string key(secret_bytes, '\0');
  std::size_t size = key.size();
  check(EVP_PKEY_get_raw_public_key(key_.get(), out(key), &size) == 1, "read an X25519 key");
  return key;
}

std::string KeyPair::agree(const std::string& theirs, const std::string& purpose) const {
  const openssl::Key peer(EVP_PKEY_new_raw_public_key(EVP_PKEY_X25519, nullptr, in(theirs), theirs.size()));
  const openssl::Owned<EVP_PKEY_CTX, EVP_PKEY_CTX_free> exchange(EVP_PKEY_CTX_new(key_.get(), nullptr));
  std::string shared(secret_bytes, '\0');
  std::size_t size = shared.size();
  check(peer && exchange && EVP_PKEY_derive_init(exchange.get()) == 1 &&
            EVP_PKEY_derive_set_peer(exchange.get(), peer.get()) == 1 &&
            EVP_PKEY_derive(exchange.get(), out(shared), &size) == 1,
        "agree on a key");
  return derive_key(shared, purpose);
}

std::string derive_key(const std::string& secret, const std::string& purpose) {
  const openssl::Owned<EVP_KDF, EVP_KDF_free> kind(EVP_KDF_fetch(nullptr, "HKDF", nullptr));
  const openssl::Owned<EVP_KDF_CTX, EVP_KDF_CTX_free> hkdf(EVP_KDF_CTX_new(kind.get()));
  const std::array parameters{
      OSSL_PARAM_construct_utf8_string(OSSL_KDF_PARAM_DIGEST, const_cast<char*>("SHA256"), 0),
      OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_KEY, const_cast<char*>(secret.data()), secret.size()),
      OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_INFO, const_cast<char*>(purpose.data()), purpose.size()),
      OSSL_PARAM_construct_end()};
  std::string key(16, '\0');
  check(hkdf && EVP_KDF_derive(hkdf.get(), out(key), key.size(), parameters.data()) == 1, "derive a key");
  return key;
}

std::string seal(const std::string& key, const std::string& text) {
  const Cipher cipher = start(EVP_aes_128_gcm(), key, true);
  std::string sealed(text.size() + tag_bytes, '\0');
  int size = 0;
  check(EVP_CipherUpdate(cipher.get(), out(sealed), &size, in(text), static_cast<int>(text.size())) == 1 &&
            EVP_CipherFinal_ex(cipher.get(), out(sealed) + text.size(), &size) == 1 &&
            EVP_CIPHER_CTX_ctrl(cipher.get(), EVP_CTRL_AEAD_GET_TAG, tag_bytes, out(sealed) + text.size()) == 1,
        "encrypt shares");
  return sealed;
}

std::string unseal(const std::string& key, const std::string& sealed) {
  const Cipher cipher = start(EVP_aes_128_gcm(), key, false);
  std::string text(sealed.size() - std::min<std::size_t>(sealed.size(), tag_bytes), '\0');
  std::string tag = sealed.substr(text.size());
  int size = 0;
  if (tag.size() != tag_bytes ||
      EVP_CipherUpdate(cipher.get(), out(text), &size, in(sealed), static_cast<int>(text.size())) != 1 ||
      EVP_CIPHER_CTX_ctrl(cipher.get(), EVP_CTRL_AEAD_SET_TAG, tag_bytes, out(tag)) != 1 ||
      EVP_CipherFinal_ex(cipher.get(), out(tag), &size) != 1)
    throw Error("a peer's shares were changed on their way");
  return text;
}

Mask::Mask(const std::string& key, bool subtracts)
    : cipher_(start(EVP_aes_128_ctr(), key, true)), subtracts_(subtracts) {}

template <class Word>
void Mask::apply(std::span<Word> words) {
  static constexpr std::array<unsigned char, block * sizeof(Word)> zeros{};
  std::array<Word, block> stream;
  int size = 0;
  check(words.size() <= block && EVP_CipherUpdate(cipher_.get(), reinterpret_cast<unsigned char*>(stream.data()), &size,
                                                  zeros.data(), static_cast<int>(words.size_bytes())) == 1,
        "make a mask");
  if (subtracts_)
    std::ranges::transform(words, stream, words.begin(), std::minus());
  else
    std::ranges::transform(words, stream, words.begin(), std::plus());
}
template void Mask::apply(std::span<std::uint32_t>);
template void Mask::apply(std::span<std::uint64_t>);

}  // namespace muster::secure
