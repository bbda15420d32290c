#include "core/base/blob.hpp"

#include <algorithm>

namespace muster {

void Blob::append(Bytes part) {
  size_ += part.size();
  parts_.push_back(std::move(part));
}

void Blob::each_chunk(std::size_t offset, const std::function<void(std::span<const std::byte>)>& visit) const {
  constexpr std::size_t chunk = std::size_t{256} << 10U;
  std::vector<std::byte> scratch;
  for (const Bytes& part : parts_) {
    for (std::size_t at = offset; at < part.size(); at += chunk)
      visit(part.read(at, std::min(chunk, part.size() - at), scratch));
    offset -= std::min(offset, part.size());
  }
}

Bytes Blob::lazily_joined() const {
  std::vector<std::size_t> ends;
  ends.reserve(parts_.size());
  for (std::size_t end = 0; const Bytes& part : parts_) ends.push_back(end += part.size());
  return Bytes::lazy(size_, [parts = parts_, ends](std::size_t offset, std::span<std::byte> out) {
    std::vector<std::byte> scratch;
    for (auto index = std::ranges::upper_bound(ends, offset) - ends.begin(); !out.empty(); ++index) {
      const std::size_t count = std::min(out.size(), ends[index] - offset);
      std::ranges::copy(parts[index].read(parts[index].size() - (ends[index] - offset), count, scratch), out.begin());
      out = out.subspan(count);
      offset += count;
    }
  });
}

Bytes Blob::joined() const {
  Bytes whole = Bytes::allocate(size_);
  auto out = whole.edit().begin();
  each_chunk(0, [&](std::span<const std::byte> chunk) { out = std::ranges::copy(chunk, out).out; });
  return whole;
}

}  // namespace muster
