#include <array>
#include <cmath>

#include "binned_rows.hpp"
#include "threads.hpp"

namespace muster::boosting {
namespace {

/// Each bin is how many edges are at most the value. Several searches go in step, so that none waits for its own loads.
template <class Bin>
void bin_feature(std::span<const float> values, const std::vector<float>& edges, Bin* bins) {
  constexpr std::size_t in_step = 8;
  for (std::size_t first = 0; first < values.size(); first += in_step) {
    const std::size_t count = std::min(in_step, values.size() - first);
    std::array<float, in_step> own{};
    std::array<std::size_t, in_step> places{};
    std::ranges::copy(values.subspan(first, count), own.begin());
    for (std::size_t left = edges.size(); left > 1; left -= left / 2)
      for (std::size_t i = 0; i < in_step; ++i)
        places[i] += static_cast<std::size_t>(edges[places[i] + (left / 2) - 1] <= own[i]) * (left / 2);
    for (std::size_t i = 0; i < count; ++i)
      bins[first + i] = static_cast<Bin>(std::isnan(own[i]) ? edges.size() : places[i]);
  }
}

}  // namespace

BinnedTable bin_values(const Features& features, const Edges& edges, int threads) {
  BinnedTable table{.rows = features.at(0).size(), .slots = slots_of(edges)};
  for (std::size_t feature = 0; feature < features.size(); ++feature)
    if (edges[feature].size() > 256 ||
        (edges[feature].size() == 256 &&
         std::ranges::any_of(features[feature], [](float value) { return std::isnan(value); })))
      table.bins.emplace<std::vector<std::uint16_t>>();
  const auto fill = [&](auto& bins) {
    bins.resize(table.rows * features.size());
    share_out(features.size(), threads_for(bins.size(), threads), [&](std::size_t feature) {
      bin_feature(features[feature], edges[feature], bins.data() + (feature * table.rows));
    });
  };
  std::visit(fill, table.bins);
  return table;
}

}  // namespace muster::boosting
