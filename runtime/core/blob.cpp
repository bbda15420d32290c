#include "core/blob.hpp"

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

Bytes Blob::joined() const {
  Bytes whole = Bytes::allocate(size_);
  auto out = whole.edit().begin();
  each_chunk(0, [&](std::span<const std::byte> chunk) { out = std::ranges::copy(chunk, out).out; });
  return whole;
}

}  // namespace muster
