#include "images/image_file.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <memory>

#include <fmt/format.h>
#include <jpeglib.h>
// It needs jpeglib.h before it.
#include <jerror.h>
#include <png.h>

#include <muster/error.hpp>
#include <muster/files.hpp>

#include "images/orientation.hpp"

namespace muster {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t max_pixels = 100'000'000;
constexpr std::size_t max_file_bytes = std::size_t{1} << 30U;

/// Channels side by side, in bytes or big-endian pairs of them.
struct Pixels {
  std::int64_t height = 0;
  std::int64_t width = 0;
  int channels = 0;
  bool wide = false;
  std::vector<unsigned char> bytes;
  Orientation orientation;

  void allocate() {
    if (height * width > max_pixels)
      throw Error(fmt::format("it has {}x{} pixels; the limit is {} in all", width, height, max_pixels));
    bytes.resize(height * row_bytes());
  }
  std::int64_t row_bytes() const { return width * channels * (wide ? 2 : 1); }
  /// `pixel` counts through the picture as a viewer shows it.
  int at(std::int64_t pixel, int channel) const {
    const std::int64_t index = (orientation.source(pixel, height, width) * channels) + channel;
    return wide ? (bytes[2 * index] * 256) + bytes[(2 * index) + 1] : bytes[index];
  }
};

/// libpng wants its error handler never to return, and an exception does as well as its own longjmp.
[[noreturn]] void throw_png(png_structp /*png*/, png_const_charp message) { throw Error(message); }
void ignore_png(png_structp /*png*/, png_const_charp /*message*/) {}

template <bool reads>
struct Png {
  Png() = default;
  Png(const Png&) = delete;
  Png& operator=(const Png&) = delete;
  ~Png() { reads ? png_destroy_read_struct(&png, &info, nullptr) : png_destroy_write_struct(&png, &info); }

  png_structp png =
      (reads ? png_create_read_struct : png_create_write_struct)(PNG_LIBPNG_VER_STRING, nullptr, throw_png, ignore_png);
  png_infop info = png_create_info_struct(png);
};

std::vector<png_bytep> rows_of(Pixels& pixels) {
  std::vector<png_bytep> rows;
  rows.reserve(pixels.height);
  for (std::int64_t row = 0; row < pixels.height; ++row) rows.push_back(&pixels.bytes[row * pixels.row_bytes()]);
  return rows;
}

Pixels decode_png(std::string_view contents, bool as_labels) {
  const Png<true> reader;
  png_struct* png = reader.png;
  png_info* info = reader.info;
  png_set_read_fn(png, &contents, [](png_structp from, png_bytep out, std::size_t count) {
    auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(from));
    if (count > rest.size()) throw Error("it is cut short");
    std::memcpy(out, rest.data(), count);
    rest.remove_prefix(count);
  });
  png_read_info(png, info);
  as_labels ? png_set_packing(png) : png_set_expand(png);
  if (as_labels) png_set_strip_alpha(png);
  png_set_interlace_handling(png);
  png_read_update_info(png, info);
  Pixels pixels{png_get_image_height(png, info), png_get_image_width(png, info), png_get_channels(png, info),
                png_get_bit_depth(png, info) == 16};
  pixels.allocate();
  png_read_image(png, rows_of(pixels).data());
  png_bytep exif = nullptr;
  if (png_uint_32 size = 0; png_get_eXIf_1(png, info, &size, &exif) != 0)
    pixels.orientation = Orientation::of_exif({reinterpret_cast<const char*>(exif), size});
  return pixels;
}

[[noreturn]] void throw_jpeg(j_common_ptr jpeg) {
  std::array<char, JMSG_LENGTH_MAX> message{};
  jpeg->err->format_message(jpeg, message.data());
  throw Error(message.data());
}

/// Most of libjpeg's warnings mean lost pixels, which it would fill with grey. These few leave the picture whole.
void judge_jpeg_warning(j_common_ptr jpeg, int level) {
  constexpr std::array harmless{JWRN_EXTRANEOUS_DATA, JWRN_NOT_SEQUENTIAL, JWRN_JFIF_MAJOR, JWRN_BOGUS_ICC,
                                JWRN_ADOBE_XFORM};
  if (level < 0 && std::ranges::count(harmless, jpeg->err->msg_code) == 0) throw_jpeg(jpeg);
}

/// A JPEG file holds its inks inverted, so each is the share of light that it lets through.
void inks_to_colours(Pixels& pixels) {
  for (std::size_t pixel = 0; pixel < pixels.bytes.size() / 4; ++pixel) {
    const int light = pixels.bytes[(4 * pixel) + 3];
    for (std::size_t ink = 0; ink < 3; ++ink)
      pixels.bytes[(3 * pixel) + ink] =
          static_cast<unsigned char>(((pixels.bytes[(4 * pixel) + ink] * light) + 127) / 255);
  }
  pixels.channels = 3;
}

Pixels decode_jpeg(std::string_view contents) {
  jpeg_error_mgr errors{};
  jpeg_decompress_struct jpeg{.err = jpeg_std_error(&errors)};
  errors.error_exit = throw_jpeg;
  errors.emit_message = judge_jpeg_warning;
  jpeg_create_decompress(&jpeg);
  const std::unique_ptr<jpeg_decompress_struct, decltype(&jpeg_destroy_decompress)> owner(&jpeg,
                                                                                          jpeg_destroy_decompress);
  jpeg_mem_src(&jpeg, reinterpret_cast<const unsigned char*>(contents.data()), contents.size());
  jpeg_save_markers(&jpeg, JPEG_APP0 + 1, 0xffff);
  jpeg_read_header(&jpeg, TRUE);
  if (jpeg.num_components == 2 || jpeg.num_components > 4) throw Error("it is neither grey, RGB nor CMYK");
  Pixels pixels{jpeg.image_height, jpeg.image_width, jpeg.num_components};
  for (const jpeg_marker_struct* marker = jpeg.marker_list; marker != nullptr; marker = marker->next) {
    constexpr std::string_view label("Exif\0\0", 6);
    const std::string_view body(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (!body.starts_with(label)) continue;
    pixels.orientation = Orientation::of_exif(body.substr(label.size()));
    break;
  }
  pixels.allocate();
  jpeg_start_decompress(&jpeg);
  for (auto rows = rows_of(pixels); jpeg.output_scanline < jpeg.output_height;)
    jpeg_read_scanlines(&jpeg, &rows[jpeg.output_scanline], jpeg.output_height - jpeg.output_scanline);
  jpeg_finish_decompress(&jpeg);
  if (pixels.channels == 4) inks_to_colours(pixels);
  return pixels;
}

Pixels decode(const fs::path& file, bool as_labels) {
  const Bytes bytes = file_bytes(file);
  if (bytes.size() > max_file_bytes) throw DataError(file, "an image file is larger than the limit of 1 GiB");
  const std::string_view contents = bytes.text();
  const bool is_png = contents.starts_with("\x89PNG");
  if (!is_png && !contents.starts_with("\xff\xd8")) throw DataError(file, "a file is neither a PNG nor a JPEG image");
  if (!is_png && as_labels) throw DataError(file, "a mask is a JPEG, which blurs labels; masks must be PNG");
  try {
    return is_png ? decode_png(contents, as_labels) : decode_jpeg(contents);
  } catch (const Error& error) {
    throw DataError(file, "an image cannot be decoded", error.what());
  }
}

}  // namespace

Tensor read_image(const fs::path& file) {
  const Pixels pixels = decode(file, false);
  const bool has_alpha = pixels.channels % 2 == 0;
  const int colours = pixels.channels - (has_alpha ? 1 : 0);
  const auto [height, width] = pixels.orientation.shown(pixels.height, pixels.width);
  Tensor image = Tensor::allocate("inputs", DType::f32, {1, colours, height, width});
  const float white = pixels.wide ? 65535 : 255;
  auto next = image.mutable_values<float>().begin();
  for (int channel = 0; channel < colours; ++channel) {
    for (std::int64_t pixel = 0; pixel < height * width; ++pixel) {
      const float value = static_cast<float>(pixels.at(pixel, channel)) / white;
      *next++ = has_alpha ? std::lerp(1.0F, value, static_cast<float>(pixels.at(pixel, colours)) / white) : value;
    }
  }
  return image;
}

Tensor read_mask(const fs::path& file) {
  const Pixels pixels = decode(file, true);
  const auto [height, width] = pixels.orientation.shown(pixels.height, pixels.width);
  Tensor mask = Tensor::allocate("labels", DType::i32, {1, height, width});
  for (std::int64_t pixel = 0; std::int32_t& label : mask.mutable_values<std::int32_t>()) {
    label = pixels.at(pixel, 0);
    if (pixels.channels == 3 && (pixels.at(pixel, 1) != label || pixels.at(pixel, 2) != label))
      throw DataError(file, "a mask is in colour; save it in grey or with a palette, with a value for each class");
    ++pixel;
  }
  return mask;
}

void write_mask(const fs::path& file, const Tensor& mask, std::int64_t classes) {
  Pixels pixels{mask.shape().end()[-2], mask.shape().back(), 1, classes > 256};
  for (const std::int64_t label : mask.values<std::int64_t>()) {
    if (pixels.wide) pixels.bytes.push_back(static_cast<unsigned char>(label / 256));
    pixels.bytes.push_back(static_cast<unsigned char>(label % 256));
  }
  const Png<false> writer;
  png_struct* png = writer.png;
  png_info* info = writer.info;
  std::string contents;
  const auto append = [](png_structp to, png_bytep bytes, std::size_t count) {
    static_cast<std::string*>(png_get_io_ptr(to))->append(reinterpret_cast<const char*>(bytes), count);
  };
  png_set_write_fn(png, &contents, append, [](png_structp) {});
  png_set_IHDR(png, info, pixels.width, pixels.height, pixels.wide ? 16 : 8, PNG_COLOR_TYPE_GRAY, PNG_INTERLACE_NONE,
               PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
  png_write_info(png, info);
  png_write_image(png, rows_of(pixels).data());
  png_write_end(png, nullptr);
  save_file(file, Bytes::copy_of(contents));
}

}  // namespace muster
