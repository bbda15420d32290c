#include "broker/tensor_history.hpp"

#include <algorithm>

#include "core/tensor/unchanged.hpp"
#include "wire/routes.hpp"

namespace muster {
namespace {

/// A site that has missed more tasks than this fetches everything.
constexpr std::size_t remembered_tasks = 256;
/// So many still fit into the request of a site whose transfer was cut.
constexpr std::size_t most_ranges = 2000;

}  // namespace

ByteRanges TensorChanges::since(const std::string& digest) const {
  const auto known = std::ranges::find(digests.rbegin(), digests.rend(), digest);
  if (known == digests.rend()) return {0, parts.back().end};
  const std::size_t number = first + (digests.rend() - known) - 1;
  ByteRanges changed;
  for (std::size_t begin = 0; const Part& part : parts) {
    if (part.changed_in > number) changed.add(begin, part.end);
    begin = part.end;
  }
  return changed.coarsened(most_ranges);
}

std::shared_ptr<const TensorChanges> TensorHistory::add(const Blob& tensors, const std::string& digest) {
  if (tensors.size() <= small_tensor_bytes) return nullptr;
  if (changes_ && changes_->digests.back() == digest) return changes_;
  const bool goes_on = std::ranges::equal(tensors.parts(), last_.parts(), {}, &Bytes::size, &Bytes::size);
  TensorChanges next =
      goes_on ? *changes_ : TensorChanges{.parts = std::vector<TensorChanges::Part>(tensors.parts().size())};
  const std::size_t number = next.first + next.digests.size();
  for (std::size_t i = 0, end = 0; i < next.parts.size(); ++i) {
    end += tensors.parts()[i].size();
    if (!goes_on || !same_bytes(tensors.parts()[i], last_.parts()[i])) next.parts[i] = {end, number};
  }
  next.digests.push_back(digest);
  if (next.digests.size() > remembered_tasks) {
    next.digests.erase(next.digests.begin());
    ++next.first;
  }
  last_ = tensors;
  return changes_ = std::make_shared<const TensorChanges>(std::move(next));
}

}  // namespace muster
