#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include <muster/bytes.hpp>

namespace muster {

/// A `c64` tensor holds complex numbers as pairs of f32, so its shape ends with a 2 that a file does not show.
enum class DType { f64, f32, f16, bf16, i64, i32, i16, i8, u8, boolean, u16, u32, u64, f8_e4m3, f8_e5m2, c64 };
using Shape = std::vector<std::int64_t>;

std::size_t size_of(DType dtype);
std::string_view to_string(DType dtype);
/// As in "[784, 200]".
std::string to_string(const Shape& shape);
constexpr bool is_floating(DType dtype) { return dtype <= DType::bf16 || dtype >= DType::f8_e4m3; }
/// Whether it is floating and has fewer than 32 bits, so that rounding can swallow a small update.
bool is_narrow(DType dtype);

template <class T>
consteval DType dtype_of() {
  if constexpr (std::is_same_v<T, double>)
    return DType::f64;
  else if constexpr (std::is_same_v<T, float>)
    return DType::f32;
  else if constexpr (std::is_same_v<T, std::int64_t>)
    return DType::i64;
  else if constexpr (std::is_same_v<T, std::int32_t>)
    return DType::i32;
  else if constexpr (std::is_same_v<T, std::int16_t>)
    return DType::i16;
  else if constexpr (std::is_same_v<T, std::int8_t>)
    return DType::i8;
  else if constexpr (std::is_same_v<T, std::uint8_t>)
    return DType::u8;
  else {
    static_assert(std::is_same_v<T, bool>, "no dtype has this C++ type; use Tensor::read and Tensor::write");
    return DType::boolean;
  }
}

/// A named, dense, row-major array. Copies share their bytes until one of them is written to.
class Tensor {
 public:
  /// Throws Error unless `bytes` has exactly the size that the dtype and shape call for.
  Tensor(std::string name, DType dtype, Shape shape, Bytes bytes);
  static Tensor zeros(std::string name, DType dtype, Shape shape);
  /// With unspecified values, for a caller that writes all of them. At the server a large tensor lies in a file, and
  /// takes no memory as long as only read() and write() are used on it.
  static Tensor allocate(std::string name, DType dtype, Shape shape);
  /// A one-dimensional tensor.
  template <class T>
  static Tensor of(std::string name, const std::vector<T>& values) {
    Tensor tensor = allocate(std::move(name), dtype_of<T>(), {static_cast<std::int64_t>(values.size())});
    std::ranges::copy(values, tensor.mutable_values<T>().begin());
    return tensor;
  }

  const std::string& name() const { return name_; }
  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  /// The number of values.
  std::size_t size() const { return bytes_.size() / size_of(dtype_); }
  const Bytes& bytes() const { return bytes_; }
  Tensor renamed(std::string name) const { return {std::move(name), dtype_, shape_, bytes_}; }

  /// All values, loaded into memory if they were not. Throws Error unless T is the tensor's dtype.
  template <class T>
  std::span<const T> values() const {
    expect(dtype_of<T>());
    return {reinterpret_cast<const T*>(bytes_.view().data()), size()};
  }
  template <class T>
  std::span<T> mutable_values() {
    expect(dtype_of<T>());
    return {reinterpret_cast<T*>(bytes_.edit().data()), size()};
  }
  std::span<std::byte> mutable_bytes() { return bytes_.edit(); }
  /// See Bytes::write.
  void write_bytes(std::size_t offset, std::span<const std::byte> block) { bytes_.write(offset, block); }

  /// Converts the values from index `first` on, of any dtype. A tensor that lies in a file stays there.
  void read(std::size_t first, std::span<double> out) const;
  /// The same for integer and bool tensors, exactly. A u64 keeps its bits.
  void read(std::size_t first, std::span<std::int64_t> out) const;
  /// Stores values from index `first` on, rounding each once to the nearest, ties to even. Integers saturate.
  /// Threads may write different blocks of a tensor that shares its bytes with no other.
  void write(std::size_t first, std::span<const double> values);
  void write(std::size_t first, std::span<const std::int64_t> values);

  /// With each value rounded to another dtype.
  Tensor converted(DType dtype) const;

  /// Whether no value is NaN or infinite.
  bool finite() const;

 private:
  void expect(DType dtype) const;

  std::string name_;
  DType dtype_;
  Shape shape_;
  Bytes bytes_;
};

}  // namespace muster
