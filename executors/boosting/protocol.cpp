#include "protocol.hpp"

#include <muster/scorecard.hpp>

namespace muster::boosting {

ReleaseKind release_of(const std::string& task) {
  if (task == baseline_model_task) return ReleaseKind::own_model;
  if (task == baseline_task || !task.starts_with("boost.")) return release_of_scores(task);
  return task == "boost.histograms" ? ReleaseKind::sum : ReleaseKind::summary;
}

std::vector<std::uint32_t> slots_of(const Edges& edges) {
  std::vector<std::uint32_t> slots{0};
  for (const auto& own : edges) slots.push_back(slots.back() + own.size() + 1);
  return slots;
}

Names features_of(const Names& columns, const DataSpec& data) {
  Names features;
  for (const std::string& column : columns) {
    if (!data.categorical.contains(column))
      features.push_back(column);
    else
      for (const std::string& category : data.categorical.at(column))
        features.emplace_back(column).append("=").append(category);
  }
  return features;
}

void check_tree(const Tree& tree, const Edges& edges) {
  bool sound = !tree.empty();
  for (std::int32_t index = 0; const Node& node : tree) {
    sound = sound && (node.left == -1 || (node.left > index && node.left < std::ssize(tree) - 1 && node.feature >= 0 &&
                                          node.feature < std::ssize(edges) && node.bin >= 0 &&
                                          node.bin < std::ssize(edges[node.feature])));
    ++index;
  }
  if (!sound) throw Error("a tree is malformed");
}

}  // namespace muster::boosting

MUSTER_PLUGIN(registry) {
  muster::boosting::add_controller(registry);
  muster::boosting::add_executor(registry);
  muster::boosting::add_model(registry);
}
