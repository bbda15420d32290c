#pragma once

#include "binned_rows.hpp"
#include "large_array.hpp"

namespace muster::boosting {

/// One split's bins, laid out for a CPU: a split reads one feature of many rows, and a histogram all features of each.
class CpuBins {
 public:
  CpuBins(BinnedTable table, bool for_histograms);

  std::size_t histogram_size() const { return table_.slots.back(); }
  /// Puts the rows that go left at `node` first, keeping their order, and returns how many they are.
  std::size_t partition(const Node& node, std::span<std::uint32_t> rows, std::span<std::uint32_t> spare) const;
  /// Adds these rows' slopes to the histogram. `in_a_run` says that each row's number is one more than the last one's.
  void add_histogram(std::span<const std::uint32_t> rows, bool in_a_run, const FixedSlope* slopes,
                     Sums* histogram) const;

 private:
  BinnedTable table_;
  /// By row and then by feature, with room between the rows.
  std::variant<LargeArray<std::uint8_t>, LargeArray<std::uint16_t>> by_row_;
};

}  // namespace muster::boosting
