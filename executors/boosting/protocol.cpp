#include "protocol.hpp"

#include <muster/scorecard.hpp>

namespace muster::boosting {

ReleaseKind release_of(const std::string& task) {
  if (task == baseline_model_task) return ReleaseKind::own_model;
  if (task == baseline_task || !task.starts_with("boost.")) return release_of_scores(task);
  return task == "boost.labels" || task == "boost.ranks" || task == "boost.histograms" ? ReleaseKind::sum
                                                                                       : ReleaseKind::summary;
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
  std::vector<int> parents(tree.size());
  for (std::int32_t index = 0; sound && index < std::ssize(tree); ++index) {
    const Node& node = tree[index];
    sound = parents[index] == (index == 0 ? 0 : 1);
    if (node.left == -1) continue;
    sound = sound && node.left > index && node.left < std::ssize(tree) - 1 && node.feature >= 0 &&
            node.feature < std::ssize(edges) && node.bin >= 0 && node.bin < std::ssize(edges[node.feature]);
    for (const int side : {0, 1})
      if (sound) ++parents[node.left + side];
  }
  if (!sound) throw Error("a tree is malformed");
}

}  // namespace muster::boosting

MUSTER_PLUGIN(registry) {
  muster::boosting::add_controller(registry);
  muster::boosting::add_executor(registry);
  muster::boosting::add_model(registry);
}
