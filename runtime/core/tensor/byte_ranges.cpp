#include "core/tensor/byte_ranges.hpp"

#include <algorithm>

#include <muster/error.hpp>

namespace muster {

ByteRanges ByteRanges::parse(std::span<const std::uint64_t> limits, std::size_t blob_size) {
  if (limits.size() % 2 != 0 || !std::ranges::is_sorted(limits) || (!limits.empty() && limits.back() > blob_size))
    throw InputError("the ranges of bytes do not fit the tensors");
  ByteRanges ranges;
  for (std::size_t i = 0; i < limits.size(); i += 2) ranges.add(limits[i], limits[i + 1]);
  return ranges;
}

void ByteRanges::add(std::size_t begin, std::size_t end) {
  if (begin >= end) return;
  size_ += end - begin;
  if (!limits_.empty() && limits_.back() == begin)
    limits_.back() = end;
  else
    limits_.insert(limits_.end(), {begin, end});
}

void ByteRanges::add(const ByteRanges& later) {
  for (std::size_t i = 0; i < later.limits_.size(); i += 2) add(later.limits_[i], later.limits_[i + 1]);
}

ByteRanges ByteRanges::slice(std::size_t begin, std::size_t end) const {
  ByteRanges part;
  for (std::size_t i = 0, passed = 0; i < limits_.size(); i += 2) {
    const std::size_t next = passed + (limits_[i + 1] - limits_[i]);
    part.add(limits_[i] + (std::clamp(begin, passed, next) - passed),
             limits_[i] + (std::clamp(end, passed, next) - passed));
    passed = next;
  }
  return part;
}

ByteRanges ByteRanges::coarsened(std::size_t most) const {
  if (limits_.size() <= 2 * most) return *this;
  std::vector<std::size_t> gaps;
  for (std::size_t i = 2; i < limits_.size(); i += 2) gaps.push_back(i);
  std::ranges::stable_sort(gaps, std::greater(), [this](std::size_t i) { return limits_[i] - limits_[i - 1]; });
  gaps.resize(most - 1);
  std::ranges::sort(gaps);
  ByteRanges fewer;
  std::size_t begin = limits_.front();
  for (const std::size_t i : gaps) {
    fewer.add(begin, limits_[i - 1]);
    begin = limits_[i];
  }
  fewer.add(begin, limits_.back());
  return fewer;
}

Blob ByteRanges::pick(const Blob& blob) const {
  Blob picked;
  auto part = blob.parts().begin();
  std::size_t start = 0;
  for (std::size_t i = 0; i < limits_.size(); i += 2) {
    if (limits_[i + 1] > blob.size()) throw Error("a range of bytes lies outside its blob");
    for (std::size_t at = limits_[i]; at < limits_[i + 1];) {
      for (; start + part->size() <= at; ++part) start += part->size();
      const std::size_t count = std::min<std::size_t>(limits_[i + 1], start + part->size()) - at;
      picked.append(count == part->size() ? *part : part->slice(at - start, count));
      at += count;
    }
  }
  return picked;
}

}  // namespace muster
