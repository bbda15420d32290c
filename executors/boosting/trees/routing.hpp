#pragma once

#include <span>

#include "tree.hpp"

namespace muster::boosting {

/// Where the rows of each node of one tree lie, in a list of all rows that its owner keeps.
class Routing {
 public:
  struct Stretch {
    std::size_t first = 0;
    std::size_t count = 0;
  };
  /// A node that has become a split, and whose rows are to be sorted with those that go left first.
  struct Parting {
    Node node;
    Stretch rows;
    /// How many go left, for the owner to fill in.
    std::size_t left = 0;
  };

  /// Sends the rows down the splits that `tree` has gained, by calling `part` with those of each level. If it is
  /// another tree than before, it first calls `restart`, which must list all rows afresh.
  template <class Restart, class Part>
  void follow(const Tree& tree, std::size_t rows, const Restart& restart, const Part& part) {
    if (!is_grown_from_last(tree)) {
      tree_ = {Node()};
      places_ = {{0, rows}};
      restart();
    }
    places_.resize(tree.size());
    std::vector<std::size_t> level;
    for (std::size_t node = 0; node < tree_.size(); ++node)
      if (tree_[node].left < 0) level.push_back(node);
    for (;;) {
      std::erase_if(level, [&](std::size_t node) { return tree[node].left < 0; });
      if (level.empty()) break;
      std::vector<Parting> partings;
      partings.reserve(level.size());
      for (const std::size_t node : level) partings.push_back({tree[node], places_[node]});
      part(std::span(partings));
      level.clear();
      for (const auto& [node, all, left] : partings) {
        places_[level.emplace_back(node.left)] = {all.first, left};
        places_[level.emplace_back(node.left + 1)] = {all.first + left, all.count - left};
      }
    }
    tree_ = tree;
  }

  Stretch rows_at(std::size_t node) const { return places_.at(node); }
  void clear() { tree_.clear(); }

 private:
  bool is_grown_from_last(const Tree& tree) const {
    bool grown = !tree_.empty() && tree_.size() <= tree.size();
    for (std::size_t node = 0; grown && node < tree_.size(); ++node) {
      const Node& was = tree_[node];
      const Node& is = tree[node];
      grown = was.left < 0 || (was.left == is.left && was.feature == is.feature && was.bin == is.bin &&
                               was.missing_left == is.missing_left);
    }
    return grown;
  }

  Tree tree_;
  std::vector<Stretch> places_;
};

}  // namespace muster::boosting
