#include "packed_sums.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

namespace muster::boosting {
namespace {

constexpr std::size_t slots_in_block = 32;
/// A value of up to so many bits lies within one word of 64 that begins at a whole byte. Wider ones take all 64.
constexpr unsigned widest_packed = 56;
/// At the end, so that each value can be read and written as such a word.
constexpr std::size_t padding = sizeof(std::uint64_t);
constexpr std::array halves{&Sums::gradient, &Sums::hessian};

std::size_t bytes_for(std::size_t count, unsigned width) { return ((count * width) + 7) / 8; }

}  // namespace

static_assert(std::endian::native == std::endian::little);

std::vector<std::uint8_t> pack_sums(std::span<const Sums> sums) {
  thread_local std::vector<std::uint8_t> room;
  room.resize(std::max(room.size(), sums.size_bytes() + (2 * ((sums.size() / slots_in_block) + 1)) + padding));
  std::uint8_t* out = room.data();
  for (; !sums.empty(); sums = sums.subspan(std::min(slots_in_block, sums.size()))) {
    const std::size_t count = std::min(slots_in_block, sums.size());
    for (const auto half : halves) {
      std::array<std::uint64_t, slots_in_block> codes;
      std::uint64_t any = 0;
      for (std::size_t i = 0; i < count; ++i)
        any |= codes[i] =
            (static_cast<std::uint64_t>(sums[i].*half) << 1U) ^ static_cast<std::uint64_t>(sums[i].*half >> 63);
      const auto needed = static_cast<unsigned>(std::bit_width(any));
      const unsigned width = needed > widest_packed ? 64 : needed;
      *out++ = static_cast<std::uint8_t>(width);
      // The bits of the last byte that is not yet full.
      std::uint64_t open = 0;
      for (std::size_t i = 0, bit = 0; i < count; ++i, bit += width) {
        const std::uint64_t word = open | (codes[i] << (bit % 8));
        std::memcpy(out + (bit / 8), &word, sizeof word);
        open = width == 64 ? 0 : word >> (((bit % 8) + width) / 8 * 8);
      }
      out += bytes_for(count, width);
    }
  }
  return {room.data(), std::fill_n(out, padding, 0)};
}

bool add_packed_sums(std::span<const std::uint8_t> packed, std::span<Sums> sums) {
  for (; !sums.empty(); sums = sums.subspan(std::min(slots_in_block, sums.size()))) {
    const std::size_t count = std::min(slots_in_block, sums.size());
    for (const auto half : halves) {
      const unsigned width = packed.empty() ? 0 : packed.front();
      if ((width > widest_packed && width != 64) || packed.size() < 1 + bytes_for(count, width) + padding) return false;
      const std::uint64_t mask = width == 64 ? ~std::uint64_t{0} : (std::uint64_t{1} << width) - 1;
      for (std::size_t i = 0, bit = 0; i < count; ++i, bit += width) {
        std::uint64_t code = 0;
        std::memcpy(&code, &packed[1 + (bit / 8)], sizeof code);
        code = (code >> (bit % 8)) & mask;
        // Without a sign, so that a hostile site's sums wrap around rather than overflow.
        sums[i].*half =
            static_cast<std::int64_t>(static_cast<std::uint64_t>(sums[i].*half) + ((code >> 1U) ^ -(code & 1U)));
      }
      packed = packed.subspan(1 + bytes_for(count, width));
    }
  }
  return packed.size() == padding;
}

}  // namespace muster::boosting
