#include "params.hpp"

#include <cmath>

#include <fmt/format.h>

#include <muster/text.hpp>

#include "scores.hpp"

namespace muster::boosting {
namespace {

using Kind = Objective::Kind;

const Names& supported() {
  static const Names names{"objective",
                           "num_class",
                           "eta",
                           "learning_rate",
                           "max_depth",
                           "lambda",
                           "reg_lambda",
                           "alpha",
                           "reg_alpha",
                           "gamma",
                           "min_split_loss",
                           "min_child_weight",
                           "max_delta_step",
                           "subsample",
                           "colsample_bytree",
                           "max_bin",
                           "scale_pos_weight",
                           "base_score",
                           "eval_metric",
                           "tree_method"};
  return names;
}

void reject_unsupported(const Options& options) {
  const std::map<std::string, std::string> elsewhere{{"seed", "seed in job.yml"},
                                                     {"random_state", "seed in job.yml"},
                                                     {"nthread", "threads in site.yml"},
                                                     {"n_jobs", "threads in site.yml"},
                                                     {"num_round", "the controller's rounds"},
                                                     {"n_estimators", "the controller's rounds"},
                                                     {"num_boost_round", "the controller's rounds"},
                                                     {"early_stopping_rounds", "it beside params"}};
  for (const std::string& key : options.keys()) {
    if (std::ranges::count(supported(), key) > 0) continue;
    const std::string near = nearest_spelling(key, supported());
    const std::string hint = elsewhere.contains(key)
                                 ? fmt::format(" (set {})", elsewhere.at(key))
                                 : (near.empty() ? "" : fmt::format(" (did you mean \"{}\"?)", near));
    options.reject(key, fmt::format("the parameter \"{}\" is not supported{}; those that are: {}", key, hint,
                                    list_names(supported(), supported().size())));
  }
}

double aliased(Options& options, const std::string& name, const std::string& alias, double fallback,
               const std::string& help) {
  const Names keys = options.keys();
  const bool by_alias = std::ranges::count(keys, alias) > 0;
  if (by_alias && std::ranges::count(keys, name) > 0)
    options.reject(alias, fmt::format("\"{}\" is another name for \"{}\"; give one", alias, name));
  const double value = options.get(by_alias ? alias : name, fallback, help, at_least(0));
  options.optional<double>(by_alias ? name : alias, "another name for " + name, at_least(0));
  return value;
}

}  // namespace

Params::Params(Options& options) {
  reject_unsupported(options);
  const Kind kind = objective.kind =
      Objective::kind_of(options.choice("objective", Objective::names(), "the loss that the trees reduce"));
  classes = options.optional<std::size_t>(
      "num_class", "how many classes multi:softprob has; by default, as in data.classes", {.min = 2, .max = 10'000});
  rules.eta = aliased(options, "eta", "learning_rate", 0.3, "what each leaf is multiplied by");
  rules.max_depth = options.get("max_depth", 6, "the largest depth of a tree; 0 for no limit", at_least(0));
  rules.lambda = aliased(options, "lambda", "reg_lambda", 1, "the L2 penalty on leaves");
  rules.alpha = aliased(options, "alpha", "reg_alpha", 0, "the L1 penalty on leaves");
  rules.gamma = aliased(options, "gamma", "min_split_loss", 0, "the gain that a split must pass");
  rules.min_child_weight = options.get("min_child_weight", 1.0, "the least sum of hessians in a leaf", at_least(0));
  rules.max_delta_step = objective.max_delta_step =
      options.get("max_delta_step", kind == Kind::poisson ? 0.7 : 0.0,
                  "the largest leaf before eta; 0 for no limit, and 0.7 by default for count:poisson", at_least(0));
  subsample = options.get("subsample", 1.0, "the share of the rows in each round", {0, 1, true});
  rules.colsample = options.get("colsample_bytree", 1.0, "the share of the features in each tree", {0, 1, true});
  max_bin = options.get<std::size_t>("max_bin", 256, "the most bins that a feature's values are sorted into",
                                     {.min = 2, .max = 65535});
  objective.positive_weight =
      options.get("scale_pos_weight", 1.0, "for binary:logistic, the weight of the rows of class 1", above(0));
  base_score =
      options.optional<double>("base_score", "the prediction before any tree; by default, from the pooled labels");
  const Names suitable = metrics_for(kind);
  metrics = options.get<Names>("eval_metric", {suitable.front()},
                               "by default, the objective's loss; early stopping watches the last");
  options.choice("tree_method", {"hist", "auto"}, "how splits are found; auto means hist, which is the only method");

  for (const std::string& metric : metrics.empty() ? Names{""} : metrics)
    if (std::ranges::count(suitable, metric) == 0)
      options.reject("eval_metric", fmt::format("\"{}\" is no eval_metric for this objective; choose from {}", metric,
                                                list_names(suitable)));
  if (classes && kind != Kind::softmax)
    options.reject("num_class", "\"num_class\" is for the objective multi:softprob");
  if (objective.positive_weight != 1 && kind != Kind::logistic)
    options.reject("scale_pos_weight", "\"scale_pos_weight\" is for the objective binary:logistic");
  if (base_score && !std::isfinite(objective.margin_of(static_cast<float>(*base_score))))
    options.reject(
        "base_score",
        "\"base_score\" must be a prediction that the objective can make: above 0, and for a chance below 1");
}

Objective Params::objective_for(const DataSpec& data) const {
  Objective settled = objective;
  if (objective.kind == Kind::softmax) settled.outputs = classes.value_or(data.classes.size());
  if (settled.outputs == 0) throw InputError("multi:softprob needs \"num_class\", or the job's data.classes");
  const std::size_t expected = objective.kind == Kind::logistic ? 2 : (objective.classifies() ? settled.outputs : 0);
  if (!data.classes.empty() && data.classes.size() != expected)
    throw InputError(fmt::format("the job lists {} classes, but {} takes {}", data.classes.size(),
                                 Objective::names().at(static_cast<std::size_t>(objective.kind)), expected));
  return settled;
}

}  // namespace muster::boosting
