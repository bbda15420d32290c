#include "model_reader.hpp"

#include <cmath>

#include <fmt/format.h>

#include <muster/files.hpp>

#include "model_json.hpp"

namespace muster::boosting {
namespace {

/// One for each output. A file has either those, as a list, or one for all.
std::vector<float> base_scores_in(const Json& parameters) {
  const Json given = Json::parse(parameters.at("base_score").get<std::string>());
  if (given.is_array()) return given;
  const int classes = std::stoi(parameters.at("num_class").get<std::string>());
  if (classes > 10'000) throw Error("it has too many classes");
  std::vector<float> all(std::max(classes, 1), given.get<float>());
  return all;
}

/// As the sites know them.
Names feature_names_in(const Json& learner) {
  const Json renamed = Json::parse(learner.value("attributes", Json::object()).value(renamed_features, "{}"));
  Names names = learner.value("feature_names", Names());
  for (std::string& name : names) name = renamed.value(name, name);
  return names;
}

/// The trees of a model.json, on inputs with NaN where they are missing.
class Trees {
 public:
  Trees(const Json& learner, std::optional<std::int64_t> iterations)
      : objective_{Objective::kind_of(learner.at("objective").at("name"))},
        base_(base_scores_in(learner.at("learner_model_param"))) {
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
    const std::int64_t first = objective_.kind == Loss::logistic ? 1 : 0;
    Tensor outputs = Tensor::zeros("outputs", DType::f32, {inputs.shape()[0], first + std::ssize(base_)});
    for (std::int64_t row = 0; row < inputs.shape()[0]; ++row) {
      const auto margins = outputs.mutable_values<float>().subspan((row * outputs.shape()[1]) + first, base_.size());
      std::ranges::transform(base_, margins.begin(), [this](float base) { return objective_.margin_of(base); });
      for (std::size_t i = 0; i < trees_.size(); ++i)
        margins[i % base_.size()] +=
            leaf(trees_[i], inputs.values<float>().subspan(row * inputs.shape()[1], inputs.shape()[1]));
      if (objective_.has_log_link()) margins[0] = std::exp(margins[0]);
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
    return {trees.objective(), feature_names_in(learner),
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

void add_model(Registry& registry) {
  registry.add<TreeModel>("boosting.model",
                          "The trees of a boosting job, for `muster predict` and the controller evaluate.",
                          {.only_tensors = true});
}

}  // namespace muster::boosting
