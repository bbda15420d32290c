#pragma once

#include <cstdint>
#include <string_view>
#include <utility>

namespace muster {

/// How an image's stored pixels lie in the picture that a viewer shows: EXIF's tag 0x0112.
class Orientation {
 public:
  /// Upright.
  Orientation() = default;
  /// From EXIF data, which begin with a TIFF header. As in a viewer, data that cannot be read mean upright.
  static Orientation of_exif(std::string_view exif);

  /// The picture's height and width.
  std::pair<std::int64_t, std::int64_t> shown(std::int64_t height, std::int64_t width) const {
    return value_ >= 5 ? std::pair(width, height) : std::pair(height, width);
  }
  /// Which of `height` by `width` stored pixels is the picture's `pixel`. Both count row by row.
  std::int64_t source(std::int64_t pixel, std::int64_t height, std::int64_t width) const;

 private:
  explicit Orientation(std::size_t value) : value_(value >= 1 && value <= 8 ? value : 1) {}

  std::size_t value_ = 1;
};

}  // namespace muster
