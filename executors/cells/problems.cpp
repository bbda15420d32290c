#include "cells/problems.hpp"

#include <algorithm>

#include <fmt/format.h>

#include <muster/text.hpp>

namespace muster::datasets {
namespace {

constexpr std::size_t most_shown = 10;
constexpr std::size_t most_counted = 100'000;

}  // namespace

void Problems::add(const DataError& fault) {
  if (!gathers_) throw fault;
  const auto [place, is_new] = places_.try_emplace(fault.what(), causes_.size());
  OfOneCause& same = is_new ? causes_.emplace_back() : causes_[place->second];
  // The same value in many rows takes one line.
  const std::string_view detail = fault.detail();
  const std::string_view value = detail.substr(detail.find(fault.what()));
  const auto known = std::ranges::find_if(
      same.shown, [&](const auto& one) { return std::string_view(one.first.detail()).ends_with(value); });
  if (known != same.shown.end() && (value != fault.what() || same.shown.size() == most_shown))
    ++known->second;
  else if (same.shown.size() < most_shown)
    same.shown.emplace_back(fault, 0);
  else
    ++same.unshown;
  if (++count_ == most_counted) finish();
}

void Problems::finish() const {
  if (count_ == 0) return;
  if (count_ == 1) throw DataError(causes_.front().shown.front().first);
  std::string lines;
  for (const auto& [shown, unshown] : causes_) {
    for (const auto& [fault, repeats] : shown)
      lines += fmt::format("{}{}\n", fault.detail(), repeats > 0 ? "; likewise in " + plural(repeats, "more row") : "");
    if (unshown > 0) lines += fmt::format("and {} more of that kind\n", unshown);
  }
  throw DataError(lines + "in all", fmt::format("{}{} problems", count_ == most_counted ? "at least " : "", count_));
}

}  // namespace muster::datasets
