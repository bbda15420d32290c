#include "forest_store.hpp"

#include <fmt/format.h>

#include "model_writer.hpp"

namespace muster::boosting {
namespace {

constexpr const char* state_key = "boosting";
/// In version 1 of the state, which has no number, all trees are in the state itself.
constexpr std::int64_t state_format = 2;
/// Each tree's nodes, one tree after another.
constexpr const char* nodes_key = "boosting nodes";

/// A tree ends with the last node that any before it has as a child.
std::vector<Tree> trees_in(std::string_view bytes) {
  std::vector<Tree> trees;
  for (std::size_t size = 0; const Node& node : from_bytes<Tree>(bytes)) {
    if (trees.empty() || trees.back().size() == size) {
      trees.emplace_back();
      size = 1;
    }
    trees.back().push_back(node);
    size += node.left >= 0 ? 2 : 0;
  }
  return trees;
}

Forest without_trees(const Payload& saved) {
  const auto floats = [&](const char* name) {
    const auto values = saved.at(name).values<float>();
    return std::vector(values.begin(), values.end());
  };
  return {.settings = get<std::string>(saved.meta, "settings"),
          .sites = unpack<std::string>(saved, "sites"),
          .columns = unpack<std::string>(saved, "columns"),
          .edges = unpack<std::vector<float>>(saved, "edges"),
          .base_scores = floats("base"),
          .largest = floats("largest"),
          .best_iteration = get<std::int64_t>(saved.meta, "best_iteration"),
          .best_score = get<double>(saved.meta, "best_score")};
}

}  // namespace

Forest& ForestStore::load(Round& round) {
  const auto saved = round.context().load_state(state_key);
  if (!saved || !saved->meta.contains("format")) {
    *this = {};
    if (!saved) return forest_;
    forest_ = without_trees(*saved);
    forest_.trees = unpack<Tree>(*saved, "trees");
    return forest_;
  }
  if (const auto format = get<std::int64_t>(saved->meta, "format"); format != state_format)
    throw Error(fmt::format("the trees so far are saved in format {}; upgrade Muster", format));
  const auto count = static_cast<std::size_t>(get<std::int64_t>(saved->meta, "trees"));
  std::vector<Tree> trees = std::exchange(forest_, without_trees(*saved)).trees;
  // They are others after a restart, and after an attempt that has grown trees and was not committed.
  if (trees.size() != count || appended_ != count) {
    appended_ = 0;
    trees = trees_in(round.appended(nodes_key));
    if (trees.size() != count)
      throw Error(fmt::format("the job's records have {} of its {} trees", trees.size(), count));
    importance_ = {};
    for (const Tree& tree : trees) {
      check_tree(tree, forest_.edges);
      importance_.add(tree);
    }
    appended_ = count;
  }
  forest_.trees = std::move(trees);
  return forest_;
}

void ForestStore::save(Round& round, const Objective& objective, bool stops_early) {
  const DataSpec& data = round.context().job().data;
  const ModelWriter writer{forest_, objective, data};
  for (; appended_ < forest_.trees.size(); ++appended_) {
    round.append(nodes_key, as_bytes("", forest_.trees[appended_]).bytes().text());
    for (const auto& [key, text] : writer.texts_of_tree(appended_)) round.append(key, text);
    importance_.add(forest_.trees[appended_]);
  }
  round.save_file_of_parts(model_file, writer.parts(stops_early));
  round.save_file("importance.csv", Bytes::copy_of(importance_.csv(features_of(forest_.columns, data))));
  Payload saved{.tensors = {Tensor::of("base", forest_.base_scores), Tensor::of("largest", forest_.largest)},
                .meta = {{"format", state_format},
                         {"trees", std::ssize(forest_.trees)},
                         {"settings", forest_.settings},
                         {"best_iteration", forest_.best_iteration},
                         {"best_score", forest_.best_score}}};
  pack(saved, "sites", forest_.sites);
  pack(saved, "columns", forest_.columns);
  pack(saved, "edges", forest_.edges);
  round.context().save_state(state_key, std::move(saved));
}

}  // namespace muster::boosting
