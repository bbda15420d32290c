#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <muster/error.hpp>
#include <muster/tensor.hpp>

namespace muster {
namespace {

struct BFloat16 {
  std::uint16_t bits;

  explicit BFloat16(double value) {
    // Narrowing to float rounds to odd, so that rounding again to 16 bits gives what one rounding would.
    const auto narrow = static_cast<float>(value);
    auto wide = std::bit_cast<std::uint32_t>(narrow);
    if (std::abs(narrow) > std::abs(value)) --wide;
    if (narrow != value) wide |= 1U;
    bits = std::isnan(value) ? 0x7FC0 : (wide + 0x7FFFU + ((wide >> 16U) & 1U)) >> 16U;
  }
  explicit operator double() const { return std::bit_cast<float>(static_cast<std::uint32_t>(bits) << 16U); }
};

/// A float of 8 bits, as PyTorch's float8_e4m3fn and float8_e5m2. The first has no infinity.
template <int fraction_bits>
struct Float8 {
  static constexpr int bias = (1 << (6 - fraction_bits)) - 1;
  /// The first code that is no finite number.
  static constexpr int beyond = fraction_bits == 3 ? 0x7F : 0x7C;
  std::uint8_t bits;

  explicit Float8(double value) {
    int code = std::isnan(value) ? 0x7F : beyond;
    if (std::abs(value) < 1e6) {
      const int exponent = std::max(std::ilogb(value), 1 - bias);
      const auto steps = static_cast<int>(std::nearbyint(std::ldexp(std::abs(value), fraction_bits - exponent)));
      code = std::min(((exponent + bias - 1) << fraction_bits) + steps, beyond);
    }
    bits = code | (std::signbit(value) ? 0x80 : 0);
  }
  explicit operator double() const {
    const int code = bits & 0x7F;
    const int exponent = std::max(code >> fraction_bits, 1);
    double size = std::ldexp(code - ((exponent - 1) << fraction_bits), exponent - bias - fraction_bits);
    if (code >= beyond) size = code == 0x7C ? HUGE_VAL : std::numeric_limits<double>::quiet_NaN();
    return bits > 0x7F ? -size : size;
  }
};

/// A bool whose byte may come from a file, and so hold anything.
struct Flag {
  std::uint8_t byte;

  explicit Flag(double value) : byte(std::nearbyint(value) != 0 ? 1 : 0) {}
  explicit operator double() const { return byte != 0 ? 1 : 0; }
};

template <class Work>
void with_storage_type(DType dtype, Work work) {
  switch (dtype) {
    case DType::f64: return work(std::type_identity<double>());
    case DType::f32:
    case DType::c64: return work(std::type_identity<float>());
    case DType::f16: return work(std::type_identity<_Float16>());
    case DType::bf16: return work(std::type_identity<BFloat16>());
    case DType::i64: return work(std::type_identity<std::int64_t>());
    case DType::i32: return work(std::type_identity<std::int32_t>());
    case DType::i16: return work(std::type_identity<std::int16_t>());
    case DType::i8: return work(std::type_identity<std::int8_t>());
    case DType::u8: return work(std::type_identity<std::uint8_t>());
    case DType::boolean: return work(std::type_identity<Flag>());
    case DType::u16: return work(std::type_identity<std::uint16_t>());
    case DType::u32: return work(std::type_identity<std::uint32_t>());
    case DType::u64: return work(std::type_identity<std::uint64_t>());
    case DType::f8_e4m3: return work(std::type_identity<Float8<3>>());
    case DType::f8_e5m2: return work(std::type_identity<Float8<2>>());
  }
}

template <class To, class From>
To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (std::is_integral_v<To> && std::is_integral_v<From> && sizeof(To) + sizeof(From) == 16) {
    return static_cast<To>(value);
  } else if constexpr (!std::is_integral_v<To>) {
    return static_cast<To>(static_cast<double>(value));
  } else {
    const double rounded = std::nearbyint(static_cast<double>(value));
    if (rounded >= static_cast<double>(std::numeric_limits<To>::max())) return std::numeric_limits<To>::max();
    if (rounded <= static_cast<double>(std::numeric_limits<To>::min())) return std::numeric_limits<To>::min();
    return std::isnan(rounded) ? 0 : static_cast<To>(rounded);
  }
}

template <class T>
std::span<const T> read_block(const Bytes& bytes, std::size_t first, std::size_t count) {
  thread_local std::vector<std::byte> scratch;
  return {reinterpret_cast<const T*>(bytes.read(first * sizeof(T), count * sizeof(T), scratch).data()), count};
}

constexpr std::size_t block_values = 32768;

template <class Number>
void read_as(const Tensor& tensor, std::size_t first, std::span<Number> out) {
  with_storage_type(tensor.dtype(), [&]<class T>(std::type_identity<T>) {
    for (std::size_t at = 0; at < out.size(); at += block_values) {
      const auto block = read_block<T>(tensor.bytes(), first + at, std::min(block_values, out.size() - at));
      std::ranges::transform(block, out.subspan(at).begin(), [](T value) { return convert<Number>(value); });
    }
  });
}

template <class Number>
void write_from(Tensor& tensor, std::size_t first, std::span<const Number> values) {
  if (first > tensor.size() || values.size() > tensor.size() - first)
    throw Error(
        fmt::format("tensor \"{}\" has no room for {} values at index {}", tensor.name(), values.size(), first));
  with_storage_type(tensor.dtype(), [&]<class T>(std::type_identity<T>) {
    thread_local std::vector<std::byte> scratch;
    scratch.resize(std::max(scratch.size(), std::min(block_values, values.size()) * sizeof(T)));
    for (std::size_t at = 0; at < values.size(); at += block_values) {
      const auto block = values.subspan(at, std::min(block_values, values.size() - at));
      std::ranges::transform(block, reinterpret_cast<T*>(scratch.data()),
                             [](Number value) { return convert<T>(value); });
      tensor.write_bytes((first + at) * sizeof(T), std::span(scratch).first(block.size() * sizeof(T)));
    }
  });
}

/// A value is not finite when all of its exponent's bits are set. The loop has no early exit, so that it vectorises.
template <class Word>
bool all_finite(const Tensor& tensor, Word exponent) {
  for (std::size_t at = 0; at < tensor.size(); at += block_values) {
    Word found = 0;
    for (const Word word : read_block<Word>(tensor.bytes(), at, std::min(block_values, tensor.size() - at)))
      found |= static_cast<Word>((word & exponent) == exponent);
    if (found != 0) return false;
  }
  return true;
}

std::size_t byte_count(const std::string& name, DType dtype, const Shape& shape) {
  std::size_t count = size_of(dtype);
  for (const std::int64_t extent : shape)
    if (extent < 0 || __builtin_mul_overflow(count, extent, &count))
      throw Error(fmt::format("tensor \"{}\" has the impossible shape {}", name, to_string(shape)));
  return count;
}

}  // namespace

std::size_t size_of(DType dtype) {
  constexpr std::array<std::size_t, 16> sizes{8, 4, 2, 2, 8, 4, 2, 1, 1, 1, 2, 4, 8, 1, 1, 4};
  return sizes.at(static_cast<std::size_t>(dtype));
}

bool is_narrow(DType dtype) { return is_floating(dtype) && size_of(dtype) < 4; }

std::string_view to_string(DType dtype) {
  constexpr std::array names{"f64", "f32",  "f16", "bf16", "i64", "i32",     "i16",     "i8",
                             "u8",  "bool", "u16", "u32",  "u64", "f8_e4m3", "f8_e5m2", "c64"};
  return names.at(static_cast<std::size_t>(dtype));
}

std::string to_string(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

Tensor::Tensor(std::string name, DType dtype, Shape shape, Bytes bytes)
    : name_(std::move(name)), dtype_(dtype), shape_(std::move(shape)), bytes_(std::move(bytes)) {
  if (const std::size_t needed = byte_count(name_, dtype_, shape_); needed != bytes_.size())
    throw Error(fmt::format("tensor \"{}\" of {} {} needs {} bytes but has {}", name_, to_string(dtype_),
                            to_string(shape_), needed, bytes_.size()));
}

Tensor Tensor::allocate(std::string name, DType dtype, Shape shape) {
  Bytes bytes = Bytes::reserve(byte_count(name, dtype, shape));
  return {std::move(name), dtype, std::move(shape), std::move(bytes)};
}

Tensor Tensor::zeros(std::string name, DType dtype, Shape shape) {
  Tensor tensor = allocate(std::move(name), dtype, std::move(shape));
  static const std::vector<std::byte> block(std::size_t{256} << 10U);
  for (std::size_t at = 0; at < tensor.bytes().size(); at += block.size())
    tensor.write_bytes(at, std::span(block).first(std::min(block.size(), tensor.bytes().size() - at)));
  return tensor;
}

void Tensor::read(std::size_t first, std::span<double> out) const { read_as(*this, first, out); }
void Tensor::read(std::size_t first, std::span<std::int64_t> out) const { read_as(*this, first, out); }
void Tensor::write(std::size_t first, std::span<const double> values) { write_from(*this, first, values); }
void Tensor::write(std::size_t first, std::span<const std::int64_t> values) { write_from(*this, first, values); }

Tensor Tensor::converted(DType dtype) const {
  if (dtype == dtype_) return *this;
  Tensor out = allocate(name_, dtype, shape_);
  std::vector<double> block;
  for (std::size_t at = 0; at < size(); at += block_values) {
    block.resize(std::min(block_values, size() - at));
    read(at, block);
    out.write(at, block);
  }
  return out;
}

bool Tensor::finite() const {
  switch (dtype_) {
    case DType::f64: return all_finite<std::uint64_t>(*this, 0x7FF0000000000000);
    case DType::f8_e4m3: return all_finite<std::uint8_t>(*this, 0x7F);
    case DType::f8_e5m2: return all_finite<std::uint8_t>(*this, 0x7C);
    case DType::c64:
    case DType::f32: return all_finite<std::uint32_t>(*this, 0x7F800000);
    case DType::f16: return all_finite<std::uint16_t>(*this, 0x7C00);
    case DType::bf16: return all_finite<std::uint16_t>(*this, 0x7F80);
    default: return true;
  }
}

void Tensor::expect(DType dtype) const {
  if (dtype != dtype_)
    throw Error(fmt::format("tensor \"{}\" holds {}, not {}", name_, to_string(dtype_), to_string(dtype)));
}

}  // namespace muster
