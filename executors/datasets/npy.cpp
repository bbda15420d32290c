// NumPy's format: a magic string, a version, the length of a header that is a Python dictionary, and the values.

#include "npy.hpp"

#include <array>
#include <charconv>
#include <cstring>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <muster/error.hpp>
#include <muster/files.hpp>
#include <muster/text.hpp>

#include "cells/zip_file.hpp"

namespace muster::datasets {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::size_t max_header = 10'000;
constexpr std::size_t max_unpacked_gib = 8;
/// In the order of DType. NumPy has no bf16.
constexpr std::array<std::string_view, 10> codes{"<f8", "<f4", "<f2", "bf16", "<i8", "<i4", "<i2", "|i1", "|u1", "|b1"};

/// What lies between `open` and `close` after `key`.
std::string_view field(std::string_view header, std::string_view key, char open, char close) {
  const std::size_t colon = header.find(':', header.find(key));
  const std::size_t first = header.find(open, colon);
  const std::size_t last = first == std::string_view::npos ? first : header.find(close, first + 1);
  if (last == std::string_view::npos) throw Error("its header is malformed");
  return header.substr(first + 1, last - first - 1);
}

Shape parse_shape(std::string_view text) {
  Shape shape;
  for (std::size_t at = 0; (at = text.find_first_not_of(", L", at)) != std::string_view::npos;) {
    const auto [end, fault] = std::from_chars(text.begin() + at, text.end(), shape.emplace_back());
    if (fault != std::errc() || shape.back() < 0) throw Error("its shape is malformed");
    at = end - text.begin();
  }
  return shape;
}

/// A tensor has no u16, so those are read as i32.
Bytes widened(const Bytes& narrow) {
  return Bytes::lazy(narrow.size() * 2, [narrow](std::size_t offset, std::span<std::byte> out) {
    std::vector<std::byte> scratch;
    const auto in = narrow.read(offset / 2, out.size() / 2, scratch);
    for (std::size_t i = 0; i < out.size(); ++i) out[i] = i % 4 < 2 ? in[(i / 4 * 2) + (i % 4)] : std::byte{0};
  });
}

/// In Fortran order the first index changes fastest. The result has the last do so.
Bytes in_c_order(const Tensor& array) {
  const Shape& shape = array.shape();
  const std::size_t width = size_of(array.dtype());
  std::vector<std::size_t> strides{width};
  for (const std::int64_t length : shape) strides.push_back(strides.back() * length);
  const auto in = array.bytes().view();
  Bytes turned = Bytes::allocate(in.size());
  Shape index(shape.size());
  std::size_t from = 0;
  for (auto out = turned.edit(); !out.empty(); out = out.subspan(width)) {
    std::memcpy(out.data(), &in[from], width);
    for (std::size_t axis = shape.size(); axis-- > 0;) {
      from += strides[axis];
      if (++index[axis] < shape[axis]) break;
      index[axis] = 0;
      from -= strides[axis + 1];
    }
  }
  return turned;
}

Tensor decode(const Bytes& file) {
  const Bytes start = file.slice(0, std::min(file.size(), max_header));
  const std::string_view text = start.text();
  if (!text.starts_with(magic) || text.size() < 12) throw Error("it does not begin like one");
  const std::size_t width = text[magic.size()] == 1 ? 2 : 4;
  std::size_t end = 0;
  std::memcpy(&end, &text[8], width);
  end += 8 + width;
  if (end > text.size()) throw Error("its header is cut short or too long");
  const std::string_view header = text.substr(0, end);
  const std::string_view code = field(header, "'descr'", '\'', '\'');
  const Shape shape = parse_shape(field(header, "'shape'", '(', ')'));
  const Bytes values = file.slice(end, file.size() - end);
  const auto* known = std::ranges::find(codes, code);
  if (known == codes.end() && code != "<u2")
    throw Error(fmt::format("its dtype {:.20} is not supported; convert it with astype", code));
  Tensor array = code == "<u2" ? Tensor("array", DType::i32, shape, widened(values))
                               : Tensor("array", static_cast<DType>(known - codes.begin()), shape, values);
  if (field(header, "'fortran_order'", ':', ',').find("False") != std::string_view::npos) return array;
  return {"array", array.dtype(), shape, in_c_order(array)};
}

Bytes unpack_array(const std::filesystem::path& path, const Names& names) {
  const ZipFile archive(path);
  Names all = archive.names();
  for (std::string& name : all) name = name.substr(0, name.rfind(".npy"));
  std::optional<std::size_t> place;
  for (const std::string& name : names)
    if (!place) place = find_heading(all, name);
  if (!place && all.size() == 1 && names.size() > 1) place = 0;
  if (!place)
    throw Error(fmt::format("it has no array \"{}\"; name one of {} with \"x_name\" or \"y_name\" for the split",
                            names.front(), list_names(all, 40)));
  ZipFile::Member member = archive.open(archive.names()[*place]);
  if (member.size() > max_unpacked_gib << 30U)
    throw Error(
        fmt::format("an array unpacks to more than the limit of {} GiB; save it with numpy.save", max_unpacked_gib));
  Bytes bytes = Bytes::allocate(member.size());
  // Its checksum is tested by the read that finds the end.
  if (std::byte more{}; member.read(bytes.edit()) != bytes.size() || member.read({&more, 1}) != 0)
    throw Error("it is cut short");
  return bytes;
}

}  // namespace

Tensor read_npy(const std::filesystem::path& path, const std::vector<std::string>& names) {
  const Bytes file = file_bytes(path);
  const bool archive = file.slice(0, std::min<std::size_t>(file.size(), 2)).text() == "PK";
  try {
    return decode(archive ? unpack_array(path, names) : file);
  } catch (const Error& error) {
    throw DataError(path, archive ? "a file is not a usable .npz file" : "a file is not a usable .npy file",
                    error.what());
  }
}

void write_npy(const std::filesystem::path& path, const Tensor& array) {
  std::string header = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({},), }}",
                                   codes.at(static_cast<std::size_t>(array.dtype())), fmt::join(array.shape(), ", "));
  header.append(63 - ((10 + header.size()) % 64), ' ') += '\n';
  const std::string start{1, 0, static_cast<char>(header.size() % 256), static_cast<char>(header.size() / 256)};
  save_file(path, Bytes::copy_of(fmt::format("{}{}{}{}", magic, start, header, array.bytes().text())));
}

}  // namespace muster::datasets
