#include "core/tensor/unchanged.hpp"

#include <cstring>
#include <set>

#include <fmt/format.h>

#include <muster/text.hpp>

namespace muster {
namespace {

Bytes zero_bytes(std::size_t size) {
  return Bytes::lazy(size, [](std::size_t, std::span<std::byte> out) { std::ranges::fill(out, std::byte{0}); });
}

bool holds_changes(const Payload& result, const Tensor& tensor) {
  return result.kind != PayloadKind::weights && is_floating(tensor.dtype());
}

bool is_unchanged(const Payload& result, const Tensor& tensor, const Tensor& base) {
  if (tensor.dtype() != base.dtype() || (tensor.shape() != base.shape() && !result.rows.contains(tensor.name())))
    return false;
  return same_bytes(tensor.bytes(), holds_changes(result, tensor) ? zero_bytes(tensor.bytes().size()) : base.bytes());
}

}  // namespace

bool same_bytes(const Bytes& one, const Bytes& other) {
  if (one.size() != other.size()) return false;
  if (one.same_as(other)) return true;
  std::vector<std::byte> left;
  std::vector<std::byte> right;
  // Most that differ do so at once, so the first block is small.
  for (std::size_t at = 0, block = 4096; at < one.size(); at += std::exchange(block, std::size_t{256} << 10U)) {
    const std::size_t count = std::min(block, one.size() - at);
    if (std::memcmp(one.read(at, count, left).data(), other.read(at, count, right).data(), count) != 0) return false;
  }
  return true;
}

void check_frozen(const Payload& model, const Payload& result, const std::vector<std::string>& frozen) {
  if (frozen.empty() || result.kind == PayloadKind::metrics || result.kind == PayloadKind::custom) return;
  const auto bases = model.by_name();
  for (const Tensor& tensor : result.tensors)
    if (const auto base = bases.find(tensor.name());
        base != bases.end() && matches_any(frozen, tensor.name()) && !is_unchanged(result, tensor, *base->second))
      throw Error(fmt::format(
          "the tensor \"{}\" has changed, and the job's model.frozen says that it does not; freeze it in the training "
          "too, or take it out of that list",
          tensor.name()));
}

UnchangedList leave_out_unchanged(const Payload& model, Payload& result, const std::vector<std::string>& frozen,
                                  bool others) {
  const auto own = result.by_name();
  const std::set<std::string_view> withheld(result.withheld.begin(), result.withheld.end());
  UnchangedList unchanged;
  std::set<std::string_view> names;
  for (std::uint32_t place = 0; const auto& [name, base] : model.by_name()) {
    if (!withheld.contains(name) && (matches_any(frozen, base->name()) ||
                                     (others && own.contains(name) && is_unchanged(result, *own.at(name), *base)))) {
      unchanged.Add(place);
      names.insert(name);
    }
    ++place;
  }
  std::erase_if(result.tensors, [&](const Tensor& tensor) { return names.contains(tensor.name()); });
  std::erase_if(result.rows, [&](const auto& table) { return names.contains(table.first); });
  return unchanged;
}

void restore_unchanged(const Payload& model, Payload& result, const UnchangedList& unchanged) {
  if (unchanged.empty()) return;
  const Payload sent{.tensors = result.tensors};
  const auto own = sent.by_name();
  auto next = unchanged.begin();
  for (std::uint32_t place = 0; const auto& [name, base] : model.by_name()) {
    if (next == unchanged.end() || *next != place++ || own.contains(name)) continue;
    ++next;
    result.tensors.emplace_back(base->name(), base->dtype(), base->shape(),
                                holds_changes(result, *base) ? zero_bytes(base->bytes().size()) : base->bytes());
  }
  if (next != unchanged.end() || result.kind > PayloadKind::weight_diff)
    throw Error("its list of unchanged tensors does not fit its task");
}

}  // namespace muster
