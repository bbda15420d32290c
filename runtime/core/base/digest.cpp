#include "core/base/digest.hpp"

#include <array>
#include <charconv>
#include <memory>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/evp.h>
#include <openssl/rand.h>

#include <muster/error.hpp>

namespace muster {

std::string to_hex(std::string_view bytes) {
  const std::span data(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
  return fmt::format("{:02x}", fmt::join(data, ""));
}

std::string from_hex(std::string_view hex) {
  std::string bytes(hex.size() / 2, '\0');
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    const char* digits = &hex[2 * i];
    if (std::from_chars(digits, digits + 2, reinterpret_cast<unsigned char&>(bytes[i]), 16).ptr != digits + 2)
      throw Error("expected hexadecimal digits");
  }
  return bytes;
}

std::string sha256(const Blob& blob) {
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> hash(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  bool ok = hash && EVP_DigestInit_ex(hash.get(), EVP_sha256(), nullptr) == 1;
  blob.each_chunk(0, [&](std::span<const std::byte> chunk) {
    ok = ok && EVP_DigestUpdate(hash.get(), chunk.data(), chunk.size()) == 1;
  });
  std::string digest(32, '\0');
  if (!ok || EVP_DigestFinal_ex(hash.get(), reinterpret_cast<unsigned char*>(digest.data()), nullptr) != 1)
    throw Error("OpenSSL cannot compute SHA-256");
  return to_hex(digest);
}

std::string digest_of(std::initializer_list<std::string_view> fields) {
  std::string joined;
  for (const std::string_view field : fields) joined += fmt::format("{}:{}", field.size(), field);
  return sha256(joined);
}

std::uint64_t seed_of(std::initializer_list<std::string_view> fields) {
  return std::stoull(digest_of(fields).substr(0, 16), nullptr, 16);
}

void random_bytes(std::span<std::byte> out) {
  if (RAND_bytes_ex(nullptr, reinterpret_cast<unsigned char*>(out.data()), out.size(), 0) != 1)
    throw Error("OpenSSL's random generator failed");
}

std::uint64_t random_id() {
  std::uint64_t id = 0;
  random_bytes(std::as_writable_bytes(std::span(&id, 1)));
  return (id >> 2U) | 1U;
}

std::string random_name() {
  std::array<char, 16> bytes{};
  random_bytes(std::as_writable_bytes(std::span(bytes)));
  return to_hex({bytes.data(), bytes.size()});
}

}  // namespace muster
