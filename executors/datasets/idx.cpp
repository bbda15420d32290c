// The IDX files of MNIST and its kin: two zero bytes, a type, a rank, big-endian sizes, and then the values.

#include <array>

#include <fmt/format.h>

#include "array_split.hpp"
#include "cells/gzip_file.hpp"

namespace muster::datasets {
namespace {

constexpr std::uint8_t unsigned_bytes = 0x08;
constexpr std::size_t chunk_bytes = std::size_t{1} << 20U;

Array read_idx(const fs::path& path) {
  const auto fault = [&](const std::string& what) { return DataError(path, "a file " + what); };
  GzipFile file(path, "rbe");
  std::array<std::uint8_t, 4> word{};
  if (file.read(word) != word.size() || word[0] != 0 || word[1] != 0 || word[3] == 0) throw fault("is not an IDX file");
  if (word[2] != unsigned_bytes)
    throw fault(fmt::format("holds IDX type 0x{:02x}, and only unsigned bytes (0x08) are supported", word[2]));
  Shape shape(word[3]);
  const auto values = std::make_shared<std::vector<std::uint8_t>>();
  std::size_t size = 1;
  for (std::int64_t& extent : shape) {
    if (file.read(word) != word.size()) throw fault("is cut short in its header");
    for (const std::uint8_t byte : word) extent = (extent * 256) + byte;
    if (__builtin_mul_overflow(size, extent, &size)) throw fault("has an impossible shape");
  }
  // Memory grows with what the file holds, not with what its header claims.
  while (values->size() < size) {
    const std::size_t count = std::min(chunk_bytes, size - values->size());
    values->resize(values->size() + count);
    if (file.read(std::span(*values).last(count)) != count)
      throw fault(fmt::format("is cut short: its shape is {}", to_string(shape)));
  }
  if (file.read(word) != 0) throw fault(fmt::format("has more values than its shape {}", to_string(shape)));
  return {{"", DType::u8, shape, Bytes::borrow(std::as_bytes(std::span(*values)), values)}, path};
}

fs::path write_idx(const fs::path& path, const Tensor& array) {
  // Level 1 is several times as fast as the default, for files a few percent larger.
  GzipFile file(path, "wb1e");
  std::vector<std::uint8_t> header{0, 0, unsigned_bytes, static_cast<std::uint8_t>(array.shape().size())};
  for (const std::int64_t extent : array.shape())
    for (const unsigned shift : {24U, 16U, 8U, 0U}) header.push_back(static_cast<std::uint8_t>(extent >> shift));
  file.write(header);
  file.write(array.values<std::uint8_t>());
  file.close();
  return path;
}

Split::Files write_split(const Tensor& images, const Tensor& labels, const fs::path& stem) {
  return {{"images", write_idx(stem.string() + "-images.gz", images)},
          {"labels", write_idx(stem.string() + "-labels.gz", labels)}};
}

class Idx final : public FileDataset {
 public:
  explicit Idx(Options& options) : FileDataset(options) {
    add_splits(options, [&](const std::string& split) -> Opener {
      Options* entry = options.optional_section(split, "the files of this split");
      if (entry == nullptr) return {};
      const auto images = entry->required<fs::path>("images", "an IDX file of unsigned bytes, gzipped or not");
      const auto labels = entry->optional<fs::path>("labels", "an IDX file with the class of each image");
      return [=](const DataSpec& data) {
        return std::make_unique<ArraySplit>(read_idx(images), labels ? std::optional(read_idx(*labels)) : std::nullopt,
                                            data, write_split);
      };
    });
  }
};

}  // namespace

void add_idx(Registry& registry) { registry.add<Idx>("idx", "Images and labels in IDX files, as MNIST has them."); }

}  // namespace muster::datasets
