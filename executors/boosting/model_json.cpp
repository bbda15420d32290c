#include "model_json.hpp"

#include <cmath>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <muster/files.hpp>

namespace muster::boosting {
namespace {

/// With float32 numbers, so that each is written with the digits that XGBoost reads back to the same value.
using Json = nlohmann::basic_json<std::map, std::vector, std::string, bool, std::int64_t, std::uint64_t, float>;
using Kind = Objective::Kind;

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
  if (objective.kind == Kind::softmax)
    json["softmax_multiclass_param"]["num_class"] = std::to_string(objective.outputs);
  else if (objective.kind == Kind::poisson)
    json["poisson_regression_param"]["max_delta_step"] = fmt::to_string(objective.max_delta_step);
  else
    json["reg_loss_param"]["scale_pos_weight"] = fmt::to_string(objective.positive_weight);
  return json;
}

/// The trees of a model.json, on inputs with NaN where they are missing.
class Trees {
 public:
  Trees(const Json& learner, std::optional<std::int64_t> iterations)
      : objective_{Objective::kind_of(learner.at("objective").at("name"))},
        base_(Json::parse(learner.at("learner_model_param").at("base_score").get<std::string>())
                  .get<std::vector<float>>()) {
    for (const Json& tree : learner.at("gradient_booster").at("model").at("trees")) {
      if (iterations && std::ssize(trees_) == *iterations * std::ssize(base_)) break;
      std::vector<Fork>& forks = trees_.emplace_back();
      for (std::size_t i = 0; i < tree.at("left_children").size(); ++i) {
        forks.push_back({tree.at("left_children").at(i), tree.at("right_children").at(i),
                         tree.at("split_indices").at(i), tree.at("split_conditions").at(i),
                         tree.at("default_left").at(i) != 0});
        if (forks.back().left >= 0 && std::cmp_less_equal(std::min(forks.back().left, forks.back().right), i))
          throw Error("a tree has a loop");
      }
    }
    if (base_.empty()) throw Error("it has no base score");
  }

  Objective objective() const { return {objective_.kind, base_.size()}; }

  /// For two classes, the first has the score 0.
  Tensor operator()(const Tensor& inputs) const {
    const std::int64_t first = objective_.kind == Kind::logistic ? 1 : 0;
    Tensor outputs = Tensor::zeros("outputs", DType::f32, {inputs.shape()[0], first + std::ssize(base_)});
    for (std::int64_t row = 0; row < inputs.shape()[0]; ++row) {
      const auto margins = outputs.mutable_values<float>().subspan((row * outputs.shape()[1]) + first, base_.size());
      std::ranges::transform(base_, margins.begin(), [this](float base) { return objective_.margin_of(base); });
      for (std::size_t i = 0; i < trees_.size(); ++i)
        margins[i % base_.size()] +=
            leaf(trees_[i], inputs.values<float>().subspan(row * inputs.shape()[1], inputs.shape()[1]));
      if (objective_.kind == Kind::poisson) margins[0] = std::exp(margins[0]);
    }
    return outputs;
  }

 private:
  struct Fork {
    std::int64_t left;
    std::int64_t right;
    std::size_t feature;
    float value;
    bool missing_left;
  };

  static float leaf(const std::vector<Fork>& tree, std::span<const float> row) {
    const Fork* fork = &tree.at(0);
    while (fork->left >= 0) {
      if (fork->feature >= row.size()) throw Error("the model has more features than the input");
      const float value = row[fork->feature];
      fork = &tree.at((std::isnan(value) ? fork->missing_left : value < fork->value) ? fork->left : fork->right);
    }
    return fork->value;
  }

  Objective objective_;
  std::vector<float> base_;
  std::vector<std::vector<Fork>> trees_;
};

class TreeModel final : public Model {
 public:
  explicit TreeModel(Options& options)
      : file_(options.required<std::filesystem::path>("file", "a boosting job's model.json")) {}

  /// Sites read the file from the signed job.
  std::vector<Tensor> initial_weights(Context& /*context*/) override { return {}; }
  Bytes text() const { return file_bytes(file_); }

  Predictor predictor(const Payload& weights, Context& /*context*/) override {
    const Bytes text = file_bytes(file_);
    try {
      return Trees(Json::parse(text.text()).at("learner"),
                   weights.meta.contains("iterations") ? std::optional(get<std::int64_t>(weights.meta, "iterations"))
                                                       : std::nullopt);
    } catch (const std::exception& error) {
      throw InputError(fmt::format("{} is no model of boosted trees: {:.200}", file_.string(), error.what()));
    }
  }

 private:
  std::filesystem::path file_;
};

}  // namespace

ParsedModel parse_model(std::string_view json, std::optional<std::int64_t> iterations) {
  try {
    const Json learner = Json::parse(json).at("learner");
    // A model that has stopped early is at its best before its last trees.
    if (const Json attributes = learner.value("attributes", Json::object());
        !iterations && attributes.contains("best_iteration"))
      iterations = std::stoll(attributes["best_iteration"].get<std::string>()) + 1;
    const Trees trees(learner, iterations);
    return {trees.objective(), learner.value("feature_names", Names()),
            std::stoul(learner.at("learner_model_param").at("num_feature").get<std::string>()), trees};
  } catch (const std::exception& error) {
    throw Error(fmt::format("the file is no model of boosted trees: {:.200}", error.what()));
  }
}

Bytes model_of_job(Context& context) {
  const auto* model = context.job().has_model ? dynamic_cast<const TreeModel*>(&context.model()) : nullptr;
  if (model == nullptr)
    throw Error("to score boosted trees, the job needs \"model: {type: boosting.model, file: model.json}\"");
  return model->text();
}

std::string ModelWriter::write(const Forest& forest, std::size_t fresh, const Objective& objective,
                               const DataSpec& data, bool stops_early) {
  trees_.resize(std::min(trees_.size(), fresh));
  while (trees_.size() < forest.trees.size())
    trees_.push_back(dump(tree_json(forest.trees[trees_.size()], trees_.size(), forest.edges)));
  Json model{{"gbtree_model_param", {{"num_parallel_tree", "1"}, {"num_trees", std::to_string(trees_.size())}}}};
  for (std::size_t i = 0; i <= trees_.size(); ++i) {
    if (i % objective.outputs == 0) model["iteration_indptr"].push_back(i);
    if (i < trees_.size()) model["tree_info"].push_back(i % objective.outputs);
  }
  Json attributes{{"best_iteration", std::to_string((trees_.size() / objective.outputs) - 1)}};
  if (stops_early && forest.best_iteration >= 0)
    attributes = {{"best_iteration", std::to_string(forest.best_iteration)},
                  {"best_score", fmt::to_string(forest.best_score)}};
  const Json learner{{"attributes", attributes},
                     {"feature_names", are_numbered(forest.columns) ? Names() : features_of(forest.columns, data)},
                     {"feature_types", Json::array()},
                     {"learner_model_param",
                      {{"base_score", dump(forest.base_scores)},
                       {"boost_from_average", "0"},
                       {"num_target", "1"},
                       {"num_class", std::to_string(objective.kind == Kind::softmax ? objective.outputs : 0)},
                       {"num_feature", std::to_string(forest.edges.size())}}},
                     {"objective", objective_json(objective)}};
  const auto members = [](const Json& object) {
    const std::string text = dump(object);
    return text.substr(1, text.size() - 2);
  };
  return fmt::format(
      R"({{"learner":{{{},"gradient_booster":{{"name":"gbtree","model":{{{},"trees":[{}]}}}}}},"version":[3,1,0]}})",
      members(learner), members(model), fmt::join(trees_, ","));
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
  return dump(json, 2) + "\n";
}

void add_model(Registry& registry) {
  registry.add<TreeModel>("boosting.model",
                          "The trees of a boosting job, for `muster predict` and the controller evaluate.",
                          {.only_tensors = true});
}

}  // namespace muster::boosting
