#include "binned_rows.hpp"

#include <cmath>
#include <numeric>

#include <muster/parallel.hpp>

namespace muster::boosting {
namespace {

/// A thread is worth starting from this many rows on.
constexpr std::size_t least_rows_per_thread = 32768;
constexpr std::size_t fetch_ahead = 12;

/// How many edges are at most `value`, by a search with no branch to mispredict.
std::size_t bin_of(float value, const std::vector<float>& edges) {
  if (std::isnan(value)) return edges.size();
  std::size_t first = 0;
  for (std::size_t count = edges.size(); count > 1; count -= count / 2)
    first += static_cast<std::size_t>(edges[first + (count / 2) - 1] <= value) * (count / 2);
  return first;
}

template <class Bin>
void accumulate(const Bin* by_row, std::span<const std::uint32_t> slots, RowList rows, const FixedSlope* slopes,
                Sums* histogram) {
  // One instruction adds both halves.
  using Pair [[gnu::vector_size(16)]] = std::int64_t;
  const std::size_t width = slots.size();
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const std::size_t coming = rows[std::min(i + fetch_ahead, rows.size() - 1)];
    __builtin_prefetch(slopes + coming);
    __builtin_prefetch(by_row + (coming * width));
    __builtin_prefetch(by_row + (coming * width) + width - 1);
    const Pair slope{slopes[rows[i]].gradient, slopes[rows[i]].hessian};
    const Bin* bins = by_row + (rows[i] * width);
#pragma GCC unroll 4
    for (std::size_t feature = 0; feature < width; ++feature) {
      void* slot = histogram + slots[feature] + bins[feature];
      Pair sums;
      std::memcpy(&sums, slot, sizeof sums);
      sums += slope;
      std::memcpy(slot, &sums, sizeof sums);
    }
  }
}

bool same_split(const Node& a, const Node& b) {
  return a.left == b.left && a.feature == b.feature && a.bin == b.bin && a.missing_left == b.missing_left;
}

}  // namespace

BinnedRows::BinnedRows(const Features& features, const Edges& edges, bool trained)
    : rows_(features.at(0).size()), slots_(slots_of(edges)) {
  for (std::size_t feature = 0; feature < features.size(); ++feature)
    if (edges[feature].size() > 256 ||
        (edges[feature].size() == 256 &&
         std::ranges::any_of(features[feature], [](float value) { return std::isnan(value); })))
      bins_.emplace<Bins<std::uint16_t>>();
  const auto fill = [&]<class Bin>(Bins<Bin>& bins) {
    bins.by_feature.resize(rows_ * features.size());
    bins.by_row.resize(trained ? bins.by_feature.size() : 0);
    for (std::size_t first = 0; first < rows_; first += 1024) {
      for (std::size_t feature = 0; feature < features.size(); ++feature) {
        for (std::size_t row = first; row < std::min(first + 1024, rows_); ++row) {
          const Bin bin = bins.by_feature[(feature * rows_) + row] =
              static_cast<Bin>(bin_of(features[feature][row], edges[feature]));
          if (trained) bins.by_row[(row * features.size()) + feature] = bin;
        }
      }
    }
  };
  std::visit(fill, bins_);
}

std::size_t BinnedRows::partition(const Node& node, std::span<std::uint32_t> rows,
                                  std::span<std::uint32_t> spare) const {
  const auto last = static_cast<std::uint32_t>(node.bin);
  const std::uint32_t also_left = node.missing_left != 0 ? slots_[node.feature + 1] - slots_[node.feature] - 1 : 0;
  const auto sort = [&](const auto& all) {
    const auto* bins = all.by_feature.data() + (node.feature * rows_);
    std::size_t left = 0;
    std::size_t right = 0;
    for (const std::uint32_t row : rows) {
      const std::uint32_t bin = bins[row];
      const std::size_t goes_left = static_cast<std::size_t>(bin <= last) | static_cast<std::size_t>(bin == also_left);
      rows[left] = spare[right] = row;
      left += goes_left;
      right += 1 - goes_left;
    }
    std::ranges::copy(spare.first(right), rows.subspan(left).begin());
    return left;
  };
  return std::visit(sort, bins_);
}

void BinnedRows::add_histogram(RowList rows, std::span<const FixedSlope> slopes, std::span<Sums> histogram,
                               int threads) const {
  const std::size_t shares = std::clamp<std::size_t>(rows.size() / least_rows_per_thread, 1, threads);
  std::vector<Sums> others((shares - 1) * histogram.size());
  parallel_for(shares, [&](std::size_t share) {
    const std::size_t first = rows.size() * share / shares;
    const RowList own = rows.subspan(first, (rows.size() * (share + 1) / shares) - first);
    Sums* into = share == 0 ? histogram.data() : &others[(share - 1) * histogram.size()];
    std::visit(
        [&](const auto& bins) {
          accumulate(bins.by_row.data(), std::span(slots_).first(slots_.size() - 1), own, slopes.data(), into);
        },
        bins_);
  });
  for (auto rest = std::span(others); !rest.empty(); rest = rest.subspan(histogram.size()))
    std::ranges::transform(histogram, rest, histogram.begin(), std::plus());
}

void Routing::follow(const Tree& tree, const BinnedRows& rows) {
  bool grown = !tree_.empty() && tree_.size() <= tree.size();
  for (std::size_t node = 0; grown && node < tree_.size(); ++node)
    grown = tree_[node].left < 0 || same_split(tree_[node], tree[node]);
  if (!grown) {
    tree_ = {Node()};
    order_.resize(rows.size());
    spare_.resize(rows.size());
    std::iota(order_.begin(), order_.end(), 0);
    places_ = {{0, rows.size()}};
  }
  places_.resize(tree.size());
  for (std::size_t node = 0; node < tree.size(); ++node) {
    if (tree[node].left < 0 || (node < tree_.size() && tree_[node].left >= 0)) continue;
    const auto [first, count] = places_[node];
    const std::size_t left = rows.partition(tree[node], std::span(order_).subspan(first, count), spare_);
    places_[tree[node].left] = {first, left};
    places_[tree[node].left + 1] = {first + left, count - left};
  }
  tree_ = tree;
}

void Routing::add_leaves(std::span<float> margins) const {
  for (std::size_t node = 0; node < tree_.size(); ++node)
    for (const float value = tree_[node].value;
         const std::uint32_t row : tree_[node].left < 0 ? rows_at(node) : RowList())
      margins[row] += value;
}

}  // namespace muster::boosting
