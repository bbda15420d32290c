#include "importance.hpp"

#include <fmt/format.h>

#include <muster/text.hpp>

namespace muster::boosting {

void Importance::add(const Tree& tree) {
  for (const Node& node : tree) {
    if (node.left < 0) continue;
    Totals& totals = by_feature_[node.feature];
    ++totals.splits;
    totals.gain += node.gain;
    totals.cover += node.hessian;
  }
}

std::string Importance::csv(const Names& features) const {
  std::vector<std::pair<std::int32_t, Totals>> lines(by_feature_.begin(), by_feature_.end());
  std::ranges::stable_sort(lines, std::greater(), [](const auto& line) { return line.second.gain; });
  double whole = 0;
  for (const auto& [feature, totals] : lines) whole += totals.gain;
  std::string text = "feature,share,splits,total_gain,total_cover\n";
  for (const auto& [feature, totals] : lines)
    text += fmt::format("{},{},{},{},{}\n", csv_cell(features.at(feature)), csv_cell(totals.gain / whole),
                        totals.splits, csv_cell(totals.gain), csv_cell(totals.cover));
  return text;
}

}  // namespace muster::boosting
