#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

#include "core/base/blob.hpp"

namespace muster {

std::string to_hex(std::string_view bytes);
/// Throws Error if `hex` is not hexadecimal.
std::string from_hex(std::string_view hex);

/// SHA-256, in hexadecimal.
std::string sha256(const Blob& blob);
/// The same of several fields, with their lengths, so that no two lists of fields share a digest.
std::string digest_of(std::initializer_list<std::string_view> fields);
/// The first 64 bits of that.
std::uint64_t seed_of(std::initializer_list<std::string_view> fields);

/// From OpenSSL's generator.
void random_bytes(std::span<std::byte> out);
/// Below 2^62, which leaves room to count up from it.
std::uint64_t random_id();
/// 32 hexadecimal digits.
std::string random_name();

}  // namespace muster
