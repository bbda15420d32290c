#include "core/tensor/compression.hpp"

#include <bit>
#include <cmath>

#include <fmt/format.h>

#include <muster/update.hpp>

#include "core/base/digest.hpp"
#include "core/tensor/packing.hpp"
#include "core/tensor/safetensors.hpp"

namespace muster {
namespace {

using namespace packing;
using proto::Packed;

/// How many values are read and written at once, since a tensor may lie in a file.
constexpr std::size_t stride = 64 * code_block;

template <class Visit>
void each_block(const Tensor& tensor, std::size_t block, Visit visit) {
  std::vector<double> values;
  for (std::size_t first = 0; first < tensor.size(); first += block) {
    values.resize(std::min(block, tensor.size() - first));
    tensor.read(first, values);
    visit(first, values);
  }
}

Tensor flat(const std::string& name, DType dtype, std::size_t size) {
  return Tensor::allocate(name, dtype, {static_cast<std::int64_t>(size)});
}

Tensor cast(const Tensor& tensor, DType dtype) {
  Tensor narrow = flat(tensor.name(), dtype, tensor.size());
  each_block(tensor, stride,
             [&](std::size_t first, const std::vector<double>& values) { narrow.write(first, values); });
  if (!narrow.finite())
    throw Error(fmt::format("tensor \"{}\" has a value beyond the range of {}; cast to bf16 instead", tensor.name(),
                            to_string(dtype)));
  return narrow;
}

void quantize(const Tensor& tensor, unsigned bits, std::vector<Tensor>& out) {
  Tensor codes = flat(tensor.name(), DType::u8, blocks_of(tensor.size() * bits, 8));
  Tensor ranges = flat(tensor.name() + "#ranges", tensor.dtype(), 2 * blocks_of(tensor.size(), code_block));
  const double levels = (1U << bits) - 1;
  std::vector<std::byte> bytes;
  std::vector<double> limits;
  each_block(tensor, stride, [&](std::size_t first, std::span<const double> values) {
    bytes.assign(blocks_of(values.size() * bits, 8), std::byte{0});
    limits.clear();
    for (std::size_t at = 0; at < values.size(); at += code_block) {
      const auto block = values.subspan(at, std::min(code_block, values.size() - at));
      const auto [least, greatest] = std::ranges::minmax(block);
      limits.insert(limits.end(), {least, greatest});
      const double step = (greatest / levels) - (least / levels);
      for (std::size_t i = 0, bit = at * bits; i < block.size() && step > 0; ++i, bit += bits)
        bytes[bit / 8] |= static_cast<std::byte>(std::min(levels, std::floor(((block[i] - least) / step) + 0.5)))
                          << (bit % 8);
    }
    codes.write_bytes(first * bits / 8, bytes);
    ranges.write(2 * (first / code_block), limits);
  });
  out.insert(out.end(), {std::move(codes), std::move(ranges)});
}

std::size_t share_of(std::size_t count, double keep) {
  return std::min(count, static_cast<std::size_t>(std::ceil((keep * static_cast<double>(count)) - 1e-9)));
}

/// Picks the largest values of several tensors together. Of equal ones, the earlier.
class Largest {
 public:
  /// The bits of magnitudes sort as they do. One pass finds the upper half of the least that is kept, and a second its
  /// lower half, so the magnitudes need not be held.
  Largest(const std::vector<Tensor>& tensors, double keep) {
    std::size_t size = 0;
    for (const Tensor& tensor : tensors) size += tensor.size();
    std::size_t wanted = share_of(size, keep);
    if (wanted == 0) return;
    std::uint32_t least = 0;
    for (const unsigned shift : {16U, 0U}) {
      std::vector<std::size_t> counts(1U << 16U);
      for (const Tensor& tensor : tensors)
        each_block(tensor, stride, [&](std::size_t, const std::vector<double>& values) {
          for (const double value : values)
            if (const std::uint32_t digit = (std::bit_cast<std::uint32_t>(magnitude(value)) - least) >> shift;
                digit < counts.size())
              ++counts[digit];
        });
      std::uint32_t digit = counts.size() - 1;
      for (; counts[digit] < wanted; --digit) wanted -= counts[digit];
      least |= digit << shift;
    }
    least_ = std::bit_cast<float>(least);
    ties_ = static_cast<std::ptrdiff_t>(wanted);
  }

  std::vector<double> take(const Tensor& tensor, std::vector<Tensor>& out) {
    std::vector<double> kept;
    std::vector<std::int16_t> places;
    std::vector<std::int64_t> ends;
    each_block(tensor, place_block, [&](std::size_t, const std::vector<double>& values) {
      for (std::size_t i = 0; i < values.size(); ++i) {
        if (magnitude(values[i]) < least_ || (magnitude(values[i]) == least_ && --ties_ < 0)) continue;
        kept.push_back(values[i]);
        places.push_back(static_cast<std::int16_t>(i));
      }
      ends.push_back(std::ssize(kept));
    });
    out.insert(out.end(), {Tensor::of(tensor.name() + "#places", places), Tensor::of(tensor.name() + "#ends", ends)});
    return kept;
  }

 private:
  static float magnitude(double value) {
    return static_cast<float>(std::min<double>(std::abs(value), std::numeric_limits<float>::max()));
  }

  float least_ = std::numeric_limits<float>::infinity();
  std::ptrdiff_t ties_ = 0;
};

std::vector<double> take_at_random(const Tensor& tensor, const RandomChoice& choice) {
  std::vector<double> kept;
  each_block(tensor, place_block, [&](std::size_t first, const std::vector<double>& values) {
    while (kept.size() < choice.kept && choice.place(kept.size()) < first + values.size())
      kept.push_back(values[choice.place(kept.size()) - first]);
  });
  return kept;
}

}  // namespace

Compression Compression::read(Options& entry, bool for_results) {
  const auto read_bits = [&entry](std::optional<unsigned> bits) {
    if (bits && bits != 8 && bits != 4) entry.reject("bits", "\"bits\" must be 8 or 4");
    return bits.value_or(0);
  };
  const std::string type =
      entry.choice("type", {"quantize", "cast", "sparsify"}, "the method; sparsify is only for results");
  if (type == "cast")
    return {.cast = entry.choice("dtype", {"f16", "bf16"}, "for cast, the type that values travel as") == "f16"
                        ? DType::f16
                        : DType::bf16};
  if (type == "quantize")
    return {.bits =
                read_bits(entry.get("bits", 8U, "8 or 4 for each value; sparsify quantizes only if this is given"))};
  if (!for_results) entry.reject("type", "a site needs the whole model, so only results can be sparsified");
  return {.bits = read_bits(entry.optional<unsigned>("bits", "quantizes the values that are kept")),
          .choice = entry.choice("select", {"largest", "random"}, "for sparsify, which values are kept") == "largest"
                        ? Packed::LARGEST
                        : Packed::RANDOM,
          .keep = entry.required<double>("keep", "for sparsify, the share of the update that is sent", {0, 1, true})};
}

std::vector<Tensor> compress(const std::vector<Tensor>& tensors, const Compression& how, std::uint64_t seed,
                             PackedList& packed) {
  std::vector<Tensor> out;
  std::vector<Tensor> floating;
  for (const Tensor& tensor : tensors) {
    const bool gains =
        tensor.size() > 0 && tensor.dtype() <= DType::bf16 && (!how.cast || size_of(tensor.dtype()) != 2);
    // A variance that is off by a little can be negative.
    const bool statistic = is_usual_buffer(tensor.name());
    (gains && !statistic && tensor.finite() ? floating : out).push_back(tensor);
  }
  // A packed tensor travels as several, and a payload has a limit. Past that, the smallest travel as they are.
  const std::size_t extra = (how.choice == Packed::LARGEST ? 2 : 0) + (how.bits > 0 ? 1 : 0);
  if (const std::size_t room = max_tensors - std::min(max_tensors, tensors.size()); extra * floating.size() > room) {
    std::ranges::stable_sort(floating, std::greater(), &Tensor::size);
    for (; extra * floating.size() > room; floating.pop_back()) out.push_back(floating.back());
  }
  std::optional<Largest> largest;
  if (how.choice == Packed::LARGEST) largest.emplace(floating, how.keep);
  for (Tensor& tensor : floating) {
    Packed& entry = *packed.Add();
    entry.set_name(tensor.name());
    entry.set_dtype(static_cast<std::uint32_t>(tensor.dtype()));
    entry.mutable_shape()->Assign(tensor.shape().begin(), tensor.shape().end());
    entry.set_choice(how.choice);
    entry.set_bits(how.bits);
    if (how.choice == Packed::RANDOM) entry.set_seed(seed_of({std::to_string(seed), tensor.name()}));
    if (how.choice != Packed::ALL) {
      const std::vector<double> kept =
          largest ? largest->take(tensor, out)
                  : take_at_random(tensor, {tensor.size(), share_of(tensor.size(), how.keep), entry.seed()});
      tensor = flat(tensor.name(), tensor.dtype(), kept.size());
      tensor.write(0, kept);
    }
    entry.set_kept(tensor.size());
    if (how.bits > 0)
      quantize(tensor, how.bits, out);
    else
      out.push_back(how.cast ? cast(tensor, *how.cast) : tensor);
  }
  return out;
}

std::size_t bytes_in(const std::vector<Tensor>& tensors) {
  std::size_t total = 0;
  for (const Tensor& tensor : tensors)
    if (__builtin_add_overflow(total, tensor.bytes().size(), &total)) return std::numeric_limits<std::size_t>::max();
  return total;
}

}  // namespace muster
