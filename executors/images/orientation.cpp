#include "images/orientation.hpp"

#include <algorithm>

namespace muster {
namespace {

/// 0 past the end.
std::size_t number_at(std::string_view bytes, std::size_t at, std::size_t size, bool big_endian) {
  std::size_t number = 0;
  for (std::size_t i = 0; at + size <= bytes.size() && i < size; ++i)
    number = (number << 8U) | static_cast<unsigned char>(bytes[at + (big_endian ? i : size - 1 - i)]);
  return number;
}

}  // namespace

Orientation Orientation::of_exif(std::string_view exif) {
  constexpr std::size_t tag = 0x0112;
  constexpr std::size_t entry_bytes = 12;
  const auto number = [&](std::size_t at, std::size_t size) {
    return number_at(exif, at, size, exif.starts_with("MM"));
  };
  if (number(2, 2) != 42) return {};
  const std::size_t directory = number(4, 4);
  for (std::size_t entry = 0; entry < number(directory, 2); ++entry)
    if (const std::size_t at = directory + 2 + (entry * entry_bytes); number(at, 2) == tag)
      return Orientation(number(at + 8, number(at + 2, 2) == 4 ? 4 : 2));
  return {};
}

std::int64_t Orientation::source(std::int64_t pixel, std::int64_t height, std::int64_t width) const {
  if (value_ == 1) return pixel;
  const std::int64_t across = shown(height, width).second;
  // The values 5 to 8 swap rows and columns. Some then mirror the stored rows, and some the stored columns.
  auto [row, column] =
      value_ >= 5 ? std::pair(pixel % across, pixel / across) : std::pair(pixel / across, pixel % across);
  if (value_ == 3 || value_ == 4 || value_ == 6 || value_ == 7) row = height - 1 - row;
  if (value_ == 2 || value_ == 3 || value_ == 7 || value_ == 8) column = width - 1 - column;
  return (row * width) + column;
}

}  // namespace muster
