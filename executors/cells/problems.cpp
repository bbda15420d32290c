#include "cells/problems.hpp"

#include <fmt/format.h>

namespace muster::datasets {
namespace {

constexpr std::size_t most_shown = 10;
constexpr std::size_t most_counted = 100'000;

}  // namespace

void Problems::add(const DataError& fault) {
  if (!gathers_) throw fault;
  const auto [place, is_new] = places_.try_emplace(fault.what(), causes_.size());
  OfOneCause& same = is_new ? causes_.emplace_back() : causes_[place->second];
  if (++same.count <= most_shown) same.shown.push_back(fault);
  if (++count_ == most_counted) finish();
}

void Problems::finish() const {
  if (count_ == 0) return;
  if (count_ == 1) throw DataError(causes_.front().shown.front());
  std::string lines;
  for (const auto& [shown, count] : causes_) {
    for (const DataError& fault : shown) lines.append(fault.detail()) += '\n';
    if (count > shown.size()) lines += fmt::format("and {} more of that kind\n", count - shown.size());
  }
  throw DataError(lines + "in all", fmt::format("{}{} problems", count_ == most_counted ? "at least " : "", count_));
}

}  // namespace muster::datasets
