#pragma once

// Most cells of a table are short decimal numbers, and reading those is most of the time that a table takes.

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace muster::datasets {

/// Such as 125 and 1 for "12.5". The digits are -1 if the text is no such number.
struct Decimals {
  std::int64_t digits = -1;
  std::size_t places = 0;
};

[[gnu::always_inline]] inline Decimals decimals_by_letter(std::string_view text, char decimal) {
  Decimals read{0, 0};
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (const unsigned digit = static_cast<unsigned char>(text[at] - '0'); digit < 10)
      read.digits = (read.digits * 10) + digit;
    else if (text[at] == decimal && read.places == 0 && at + 1 < text.size())
      read.places = text.size() - at - 1;
    else
      return {};
  }
  return read;
}

/// The same for 4 to 8 letters, all at once in the bytes of one word. The processor cannot guess where a loop over
/// numbers of several lengths ends, and this has none.
[[gnu::always_inline]] inline Decimals decimals_by_word(std::string_view text, char decimal) {
  static_assert(std::endian::native == std::endian::little);
  constexpr std::uint64_t each = 0x0101010101010101;
  std::uint32_t head = 0;
  std::uint32_t tail = 0;
  std::memcpy(&head, &text.front(), 4);
  std::memcpy(&tail, &text[text.size() - 4], 4);
  // The last letter is the highest byte, a digit is its value, and the bytes before the first are 0.
  const std::size_t padding = 8 * (8 - text.size());
  std::uint64_t word = ((std::uint64_t{tail} << 32U) | (std::uint64_t{head} << padding)) ^ ((each * '0') << padding);
  const std::uint64_t others = (word | (word + (each * 0x76))) & (each * 0x80);
  std::size_t places = 0;
  if (others != 0) {
    const unsigned mark = std::countr_zero(others) / 8;
    places = 7 - mark;
    if ((others & (others - 1)) != 0 || places == 0 || text[text.size() - 1 - places] != decimal) return {};
    const std::uint64_t before = (std::uint64_t{1} << (8 * mark)) - 1;
    word = ((word & before) << 8U) | (word & (~before << 8U));
  }
  // Neighbouring digits become numbers of two, four and eight.
  word = ((word * 10) + (word >> 8U)) & 0x00ff00ff00ff00ff;
  word = ((word * 100) + (word >> 16U)) & 0x0000ffff0000ffff;
  return {static_cast<std::uint32_t>((word * 10'000) + (word >> 32U)), places};
}

/// A number such as -12.5 with at most 15 digits, or else NaN. Its digits and its power of ten are both exact, so their
/// quotient is the nearest double, as std::from_chars gives it in several times as long.
[[gnu::always_inline]] inline double short_number(std::string_view text, char decimal) {
  static constexpr std::array powers{1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14};
  const bool negative = text.starts_with('-');
  text.remove_prefix(static_cast<std::size_t>(negative));
  if (text.empty() || text.size() > powers.size()) return NAN;
  const auto [digits, places] =
      text.size() >= 4 && text.size() <= 8 ? decimals_by_word(text, decimal) : decimals_by_letter(text, decimal);
  return digits < 0 ? NAN : static_cast<double>(digits) / powers[places] * (1 - (2 * static_cast<int>(negative)));
}

}  // namespace muster::datasets
