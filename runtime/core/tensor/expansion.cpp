#include <fmt/format.h>

#include "core/tensor/compression.hpp"
#include "core/tensor/packing.hpp"
#include "core/tensor/sparse_rows.hpp"

namespace muster {
namespace {

using namespace packing;
using proto::Packed;
using Unclaimed = std::map<std::string_view, const Tensor*>;

constexpr std::size_t max_values = std::size_t{1} << 40U;

/// Reads one compressed tensor. Once it is built, no contents can make it throw or leave its bounds.
class Decoder {
 public:
  Decoder(const Packed& packed, Unclaimed& parts) : packed_(packed), dtype_(static_cast<DType>(packed.dtype() % 4)) {
    require(packed.dtype() < 4 && Packed::Choice_IsValid(packed.choice()) &&
            (packed.bits() == 0 || packed.bits() == 4 || packed.bits() == 8));
    for (const std::int64_t extent : packed.shape())
      require(extent > 0 && !__builtin_mul_overflow(size_, extent, &size_) && size_ <= max_values);
    const std::size_t kept = packed.kept();
    require(packed.choice() == Packed::ALL ? kept == size_ : kept <= size_);
    values_ =
        packed.bits() == 0 ? claim(parts, "", kept) : claim(parts, "", blocks_of(kept * packed.bits(), 8), DType::u8);
    if (packed.bits() > 0) ranges_ = claim(parts, "#ranges", 2 * blocks_of(kept, code_block));
    if (packed.choice() != Packed::LARGEST) return;
    places_ = claim(parts, "#places", kept, DType::i16);
    ends_ = claim(parts, "#ends", blocks_of(size_, place_block), DType::i64);
  }

  DType dtype() const { return dtype_; }
  std::size_t bytes() const { return size_ * size_of(dtype_); }

  void read(std::size_t offset, std::span<std::byte> out) const {
    const std::size_t width = size_of(dtype_);
    const std::size_t most = std::min(place_block, size_);
    Tensor block("", dtype_, {static_cast<std::int64_t>(most)}, Bytes::allocate(most * width));
    std::vector<double> values;
    while (!out.empty()) {
      const std::size_t first = offset / width / place_block * place_block;
      values.assign(std::min(place_block, size_ - first), 0);
      decode(first, values);
      block.write(0, values);
      const std::size_t skip = offset - (first * width);
      const std::size_t count = std::min(out.size(), (values.size() * width) - skip);
      std::ranges::copy(block.bytes().view().subspan(skip, count), out.begin());
      out = out.subspan(count);
      offset += count;
    }
  }

 private:
  void require(bool sound) const {
    if (!sound) throw Error(fmt::format("the compressed tensor \"{:.200}\" is malformed", packed_.name()));
  }

  /// With no dtype, any floating one.
  Tensor claim(Unclaimed& parts, const char* suffix, std::size_t size, std::optional<DType> dtype = {}) const {
    const auto part = parts.extract(packed_.name() + suffix);
    require(part && part.mapped()->size() == size &&
            (dtype ? part.mapped()->dtype() == dtype : is_floating(part.mapped()->dtype())));
    return *part.mapped();
  }

  /// Of the values that travelled.
  void read_kept(std::size_t first, std::span<double> out) const {
    if (out.empty()) return;
    if (!ranges_) return values_->read(first, out);
    const unsigned bits = packed_.bits();
    const unsigned levels = (1U << bits) - 1;
    std::vector<double> ranges(2 * (blocks_of(first + out.size(), code_block) - (first / code_block)));
    ranges_->read(2 * (first / code_block), ranges);
    for (std::size_t i = 0; i < ranges.size(); i += 2) ranges[i + 1] = (ranges[i + 1] / levels) - (ranges[i] / levels);
    std::vector<std::byte> scratch;
    const std::size_t skipped = first * bits / 8;
    const auto codes = values_->bytes().read(skipped, blocks_of((first + out.size()) * bits, 8) - skipped, scratch);
    for (std::size_t i = 0, bit = first * bits % 8; i < out.size(); ++i, bit += bits) {
      const double* range = &ranges[2 * (((first % code_block) + i) / code_block)];
      out[i] = range[0] + (((std::to_integer<unsigned>(codes[bit / 8]) >> (bit % 8)) & levels) * range[1]);
    }
  }

  /// One block, which starts as zeros.
  void decode(std::size_t first, std::span<double> out) const {
    if (packed_.choice() == Packed::ALL) return read_kept(first, out);
    if (packed_.kept() == 0) return;
    std::size_t from = 0;
    std::vector<std::int64_t> places;
    if (places_) {
      std::array<std::int64_t, 2> ends{};
      const std::size_t block = first / place_block;
      ends_->read(block == 0 ? 0 : block - 1, std::span(ends).last(block == 0 ? 1 : 2));
      from = std::min<std::size_t>(ends[0], packed_.kept());
      places.resize(std::clamp<std::size_t>(ends[1], from, std::min(from + out.size(), packed_.kept())) - from);
      places_->read(from, places);
    } else {
      const RandomChoice choice{size_, packed_.kept(), packed_.seed()};
      from = choice.stretch_near(first);
      for (std::size_t stretch = from; stretch < choice.kept && choice.start(stretch) < first + out.size(); ++stretch)
        places.push_back(static_cast<std::int64_t>(choice.place(stretch) - first));
    }
    std::vector<double> kept(places.size());
    read_kept(from, kept);
    for (std::size_t i = 0; i < kept.size(); ++i)
      if (places[i] >= 0 && places[i] < std::ssize(out)) out[places[i]] = kept[i];
  }

  Packed packed_;
  DType dtype_;
  std::size_t size_ = 1;
  std::optional<Tensor> values_;
  std::optional<Tensor> ranges_;
  std::optional<Tensor> places_;
  std::optional<Tensor> ends_;
};

/// The second step of decoding, for the tensors of which only some rows have come.
std::vector<Tensor> spread_tables(std::vector<Tensor> tensors, const PackedList& packed) {
  if (std::ranges::count(packed, Packed::ROWS, &Packed::choice) == 0) return tensors;
  const Payload whole{.tensors = std::exchange(tensors, {})};
  Unclaimed parts = whole.by_name();
  for (const Packed& entry : packed) {
    if (entry.choice() != Packed::ROWS) continue;
    const auto values = parts.extract(entry.name());
    const auto places = parts.extract(entry.name() + rows_suffix);
    if (!values || !places) throw Error(fmt::format("the sparse tensor \"{:.200}\" is malformed", entry.name()));
    const auto rows = places.mapped()->values<std::int64_t>();
    tensors.push_back(
        spread_rows(*values.mapped(), {rows.begin(), rows.end()}, {entry.shape().begin(), entry.shape().end()}));
  }
  std::ranges::copy_if(whole.tensors, std::back_inserter(tensors),
                       [&](const Tensor& tensor) { return parts.contains(tensor.name()); });
  return tensors;
}

}  // namespace

std::vector<Tensor> expand(const std::vector<Tensor>& tensors, const PackedList& packed) {
  if (packed.empty()) return tensors;
  const Payload whole{.tensors = tensors};
  Unclaimed parts = whole.by_name();
  std::vector<Tensor> expanded;
  for (const Packed& entry : packed) {
    if (entry.choice() == Packed::ROWS) continue;
    const auto decoder = std::make_shared<const Decoder>(entry, parts);
    expanded.emplace_back(entry.name(), decoder->dtype(), Shape(entry.shape().begin(), entry.shape().end()),
                          Bytes::lazy(decoder->bytes(), std::bind_front(&Decoder::read, decoder)));
  }
  std::ranges::copy_if(tensors, std::back_inserter(expanded),
                       [&](const Tensor& tensor) { return parts.contains(tensor.name()); });
  return spread_tables(std::move(expanded), packed);
}

}  // namespace muster
