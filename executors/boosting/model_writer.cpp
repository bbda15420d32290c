#include "model_writer.hpp"

#include <set>

#include <fmt/format.h>

#include "model_json.hpp"

namespace muster::boosting {
namespace {

constexpr const char* rounds_key = "boosting iteration_indptr";
constexpr const char* outputs_key = "boosting tree_info";
constexpr const char* trees_key = "boosting trees";

std::string dump(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

Json tree_json(const Tree& tree, std::size_t id, const Edges& edges) {
  Json json{{"id", id},
            {"tree_param",
             {{"num_deleted", "0"},
              {"num_feature", std::to_string(edges.size())},
              {"num_nodes", std::to_string(tree.size())},
              {"size_leaf_vector", "1"}}}};
  for (const char* unused : {"categories", "categories_nodes", "categories_segments", "categories_sizes"})
    json[unused] = Json::array();
  std::vector<std::int32_t> parents(tree.size(), std::numeric_limits<std::int32_t>::max());
  for (std::int32_t index = 0; index < std::ssize(tree); ++index)
    if (tree[index].left >= 0) parents[tree[index].left] = parents[tree[index].left + 1] = index;
  json["parents"] = parents;
  const auto column = [&](const char* name, auto value_of) {
    for (Json& list = json[name]; const Node& node : tree) list.push_back(std::invoke(value_of, node));
  };
  column("left_children", &Node::left);
  column("right_children", [](const Node& node) { return node.left < 0 ? -1 : node.left + 1; });
  column("split_indices", &Node::feature);
  column("split_conditions",
         [&](const Node& node) { return node.left < 0 ? node.value : edges[node.feature][node.bin]; });
  column("split_type", [](const Node&) { return 0; });
  column("default_left", &Node::missing_left);
  column("base_weights", &Node::value);
  column("loss_changes", &Node::gain);
  column("sum_hessian", &Node::hessian);
  return json;
}

Json objective_json(const Objective& objective) {
  Json json{{"name", Objective::names().at(static_cast<std::size_t>(objective.kind))}};
  if (objective.kind == Loss::softmax)
    json["softmax_multiclass_param"]["num_class"] = std::to_string(objective.outputs);
  else if (objective.kind == Loss::poisson)
    json["poisson_regression_param"]["max_delta_step"] = fmt::to_string(objective.max_delta_step);
  else if (objective.kind != Loss::cox)
    json["reg_loss_param"]["scale_pos_weight"] = fmt::to_string(objective.positive_weight);
  return json;
}

/// XGBoost takes no feature whose name has [, ] or <, and no name twice. Other names stay as they are.
Names names_for_xgboost(Names names) {
  const std::map<char, std::string> stand_ins{{'[', "("}, {']', ")"}, {'<', "lt"}};
  const std::set<std::string> given(names.begin(), names.end());
  std::set<std::string> taken;
  for (std::string& name : names) {
    std::string plain;
    for (const char letter : name) plain += stand_ins.contains(letter) ? stand_ins.at(letter) : std::string(1, letter);
    while (taken.contains(plain) || (plain != name && given.contains(plain))) plain += '_';
    taken.insert(name = plain);
  }
  return names;
}

std::string members_of(const Json& object) {
  const std::string text = dump(object);
  return text.substr(1, text.size() - 2);
}

}  // namespace

std::map<std::string, std::string> ModelWriter::texts_of_tree(std::size_t index) const {
  Tree tree = forest.trees[index];
  // XGBoost before 3.1 has one base score for all classes, so each class's own goes into its first tree.
  if (objective.outputs > 1 && index < objective.outputs)
    for (Node& node : tree) node.value += forest.base_scores[index];
  const char* comma = index == 0 ? "" : ",";
  return {{rounds_key, (index + 1) % objective.outputs == 0 ? fmt::format(",{}", index + 1) : ""},
          {outputs_key, fmt::format("{}{}", comma, index % objective.outputs)},
          {trees_key, comma + dump(tree_json(tree, index, forest.edges))}};
}

std::vector<FilePart> ModelWriter::parts(bool stops_early) const {
  Json attributes = Json::object();
  if (stops_early && forest.best_iteration >= 0)
    attributes = {{"best_iteration", std::to_string(forest.best_iteration)},
                  {"best_score", fmt::to_string(forest.best_score)}};
  const Names own = are_numbered(forest.columns) ? Names() : features_of(forest.columns, data);
  const Names names = names_for_xgboost(own);
  Json renamed;
  for (std::size_t place = 0; place < own.size(); ++place)
    if (names[place] != own[place]) renamed[names[place]] = own[place];
  if (!renamed.is_null()) attributes[renamed_features] = dump(renamed);
  const Json learner{{"attributes", attributes},
                     {"feature_names", names},
                     {"feature_types", Json::array()},
                     {"learner_model_param",
                      {{"base_score", dump(objective.outputs > 1 ? 0.0F : forest.base_scores.front())},
                       {"boost_from_average", "0"},
                       {"num_target", "1"},
                       {"num_class", std::to_string(objective.kind == Loss::softmax ? objective.outputs : 0)},
                       {"num_feature", std::to_string(forest.edges.size())}}},
                     {"objective", objective_json(objective)}};
  const Json sizes{{"num_parallel_tree", "1"}, {"num_trees", std::to_string(forest.trees.size())}};
  return {{fmt::format(R"({{"learner":{{{},"gradient_booster":{{"name":"gbtree","model":{{"gbtree_model_param":{},)"
                       R"("iteration_indptr":[0)",
                       members_of(learner), dump(sizes)),
           rounds_key},
          {R"(],"tree_info":[)", outputs_key},
          {R"(],"trees":[)", trees_key},
          {R"(]}}},"version":[2,1,0]})"}};
}

std::string ModelWriter::whole(bool stops_early) const {
  std::map<std::string, std::string> lists;
  for (std::size_t index = 0; index < forest.trees.size(); ++index)
    for (const auto& [key, text] : texts_of_tree(index)) lists[key] += text;
  std::string json;
  for (const FilePart& part : parts(stops_early)) json.append(part.text).append(lists[part.key]);
  return json;
}

std::string describe_inference(const Forest& forest, const Objective& objective, const DataSpec& data,
                               bool stopped_early) {
  Json json{{"format", 1},
            {"model", {{"type", "boosting.model"}, {"file", "model.json"}}},
            {"data",
             {{"problem", objective.classifies() ? "classification" : "regression"},
              {"classes", data.classes},
              {"columns", forest.columns},
              {"categorical", data.categorical},
              {"standardize", false}}},
            {"best_iterations", Json::object()}};
  if (forest.best_iteration >= 0) json["best_iterations"]["val"] = forest.best_iteration;
  if (stopped_early) json["use_best"] = "val";
  if (objective.kind == Loss::cox)
    json["method"] =
        "The Cox partial likelihood was stratified by site, with Breslow's rule for tied times. A positive label was "
        "the time of the event, and any other row was censored.";
  return dump(json, 2) + "\n";
}

}  // namespace muster::boosting
