#include "cpu_bins.hpp"

#include <algorithm>
#include <array>
#include <cstring>

namespace muster::boosting {
namespace {

// A node's whole histogram is far larger than a core's first cache. So a block of rows is added to one group of
// features at a time, whose slots take 16 KiB with the usual 256 bins.
constexpr std::size_t group_size = 4;
constexpr std::size_t most_rows_in_block = 4096;
constexpr std::size_t most_bytes_in_block = std::size_t{32} << 10U;
constexpr std::size_t fetch_ahead = 16;
constexpr std::size_t rows_between_fetches = 16;

/// One instruction adds both halves.
using Pair [[gnu::vector_size(16), gnu::aligned(8), gnu::may_alias]] = std::int64_t;

std::size_t groups_in(std::size_t width) { return (width + group_size - 1) / group_size; }

/// Room for whole groups. Short rows get a power of two, so that none lies in two lines of the cache.
std::size_t row_stride(std::size_t width) {
  const std::size_t whole = groups_in(width) * group_size;
  return whole <= 64 ? std::bit_ceil(whole) : whole;
}

/// `bin_at(i, member)` is the bin of the block's row `i` for that member of the group. The sums need no memory but the
/// first cache, so before each few rows it calls `fetch(i)`, which asks for what will be needed later.
template <class BinAt, class Fetch>
void add_group(std::span<const std::uint32_t> slots, std::size_t group, const Pair* slopes, std::size_t count,
               Sums* histogram, const BinAt& bin_at, const Fetch& fetch) {
  const std::size_t members = std::min(group_size, slots.size() - 1 - (group * group_size));
  const auto start = [&](std::size_t member) {
    return reinterpret_cast<Pair*>(histogram + slots[(group * group_size) + member]);
  };
  if (members < group_size) {
    for (std::size_t member = 0; member < members; ++member)
      for (std::size_t i = 0; i < count; ++i) start(member)[bin_at(i, member)] += slopes[i];
    return;
  }
  const std::array starts{start(0), start(1), start(2), start(3)};
  const auto add_row = [&, bin_at](std::size_t i) {
    const Pair slope = slopes[i];
    const std::array<std::size_t, group_size> bins{bin_at(i, 0), bin_at(i, 1), bin_at(i, 2), bin_at(i, 3)};
    for (std::size_t member = 0; member < group_size; ++member) starts[member][bins[member]] += slope;
  };
  std::size_t first = 0;
  for (; first + rows_between_fetches <= count; first += rows_between_fetches) {
    fetch(first);
#pragma GCC unroll 16
    for (std::size_t i = 0; i < rows_between_fetches; ++i) add_row(first + i);
  }
  for (; first < count; ++first) add_row(first);
}

Pair widened(FixedSlope slope) { return Pair{slope.gradient, slope.hessian}; }

template <class Bin>
void add_run(const Bin* by_feature, const BinnedTable& table, std::size_t first, std::size_t count,
             const FixedSlope* slopes, Sums* histogram) {
  thread_local std::vector<Sums> block(most_rows_in_block);
  auto* wide = reinterpret_cast<Pair*>(block.data());
  for (const std::size_t end = first + count; first < end; first += most_rows_in_block) {
    const std::size_t size = std::min(most_rows_in_block, end - first);
    for (std::size_t i = 0; i < size; ++i) wide[i] = widened(slopes[first + i]);
    for (std::size_t group = 0, rows = table.rows; group < groups_in(table.width()); ++group) {
      const Bin* bins = by_feature + (group * group_size * rows) + first;
      const Bin* next = (group + 2) * group_size <= table.width() ? bins + (group_size * rows) : bins;
      add_group(
          table.slots, group, wide, size, histogram,
          [=](std::size_t i, std::size_t member) -> std::size_t { return bins[(member * rows) + i]; },
          [=](std::size_t i) { __builtin_prefetch(next + (i / rows_between_fetches % group_size * rows) + i, 0, 2); });
    }
  }
}

/// Gathers each block of rows first, with the bins of each group side by side.
template <class Bin>
void add_scattered(const Bin* by_row, const BinnedTable& table, std::span<const std::uint32_t> rows,
                   const FixedSlope* slopes, Sums* histogram) {
  using Group = std::array<Bin, group_size>;
  const std::size_t groups = groups_in(table.width());
  const std::size_t most =
      std::clamp<std::size_t>(most_bytes_in_block / (groups * sizeof(Group)), 64, most_rows_in_block);
  // Strides of a power of two would make the groups compete for the same lines of the cache.
  const std::size_t stride = most + 16;
  thread_local std::vector<Sums> block(most_rows_in_block);
  thread_local std::vector<Group> room;
  room.resize(std::max(room.size(), groups * stride));
  Group* gathered = room.data();
  auto* wide = reinterpret_cast<Pair*>(block.data());
  const std::size_t width = row_stride(table.width());
  for (std::size_t first = 0; first < rows.size(); first += most) {
    const std::size_t size = std::min(most, rows.size() - first);
    for (std::size_t i = 0; i < size; ++i) {
      const std::size_t coming = rows[std::min(first + i + fetch_ahead, rows.size() - 1)];
      __builtin_prefetch(slopes + coming);
      __builtin_prefetch(by_row + (coming * width));
      if (width * sizeof(Bin) > 64) __builtin_prefetch(by_row + (coming * width) + width - 1);
      const std::size_t row = rows[first + i];
      wide[i] = widened(slopes[row]);
      for (std::size_t group = 0; group < groups; ++group)
        std::memcpy(&gathered[(group * stride) + i], by_row + (row * width) + (group * group_size), sizeof(Group));
    }
    auto coming = rows.subspan(first + size, std::min(most, rows.size() - first - size));
    const auto fetch_coming = [&, at_once = (rows_between_fetches + groups - 1) / groups](std::size_t /*row*/) {
      const auto now = coming.first(std::min(at_once, coming.size()));
      for (const std::size_t row : now) {
        __builtin_prefetch(slopes + row, 0, 2);
        __builtin_prefetch(by_row + (row * width), 0, 2);
      }
      coming = coming.subspan(now.size());
    };
    for (std::size_t group = 0; group < groups; ++group)
      add_group(
          table.slots, group, wide, size, histogram,
          [bins = gathered + (group * stride)](std::size_t i, std::size_t member) -> std::size_t {
            return bins[i][member];
          },
          fetch_coming);
  }
}

}  // namespace

CpuBins::CpuBins(BinnedTable table, bool for_histograms) : table_(std::move(table)) {
  const auto transpose = [&]<class Bin>(const std::vector<Bin>& by_feature) {
    constexpr std::size_t block = 1024;
    const std::size_t rows = for_histograms ? table_.rows : 0;
    const std::size_t width = row_stride(table_.width());
    Bin* by_row = by_row_.emplace<LargeArray<Bin>>(rows * width).data();
    for (std::size_t first = 0; first < rows; first += block) {
      for (std::size_t feature = 0; feature < table_.width(); ++feature) {
        const Bin* column = by_feature.data() + (feature * rows);
        for (std::size_t row = first; row < std::min(first + block, rows); ++row)
          by_row[(row * width) + feature] = column[row];
      }
    }
  };
  std::visit(transpose, table_.bins);
}

std::size_t CpuBins::partition(const Node& node, std::span<std::uint32_t> rows, std::span<std::uint32_t> spare) const {
  const auto sort = [&](const auto& all) {
    const auto* bins = all.data() + (node.feature * table_.rows);
    const Node own = node;  // which no store into the lists can then change
    const std::uint32_t missing = missing_bin(table_.slots.data(), node.feature);
    std::size_t left = 0;
    std::size_t right = 0;
#pragma GCC unroll 4
    for (const std::uint32_t row : rows) {
      const std::size_t is_left = goes_left(own, bins[row], missing) ? 1 : 0;
      rows[left] = spare[right] = row;
      left += is_left;
      right += 1 - is_left;
    }
    std::ranges::copy(spare.first(right), rows.subspan(left).begin());
    return left;
  };
  return std::visit(sort, table_.bins);
}

void CpuBins::add_histogram(std::span<const std::uint32_t> rows, bool in_a_run, const FixedSlope* slopes,
                            Sums* histogram) const {
  if (rows.empty()) return;
  if (in_a_run)
    std::visit([&](const auto& bins) { add_run(bins.data(), table_, rows.front(), rows.size(), slopes, histogram); },
               table_.bins);
  else
    std::visit([&](const auto& bins) { add_scattered(bins.data(), table_, rows, slopes, histogram); }, by_row_);
}

}  // namespace muster::boosting
