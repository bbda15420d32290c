#include "regression/fitted_model.hpp"

#include <muster/files.hpp>
#include <muster/samples.hpp>
#include <muster/scorecard.hpp>

#include "analysis.hpp"

namespace muster::analysis {
namespace {

constexpr int model_format = 1;

class FittedModel final : public Model {
 public:
  explicit FittedModel(Options& options)
      : file_(options.required<std::filesystem::path>("file", "the model.json of a glm")) {}

  /// Sites read the file from the signed job.
  std::vector<Tensor> initial_weights(Context& /*context*/) override { return {}; }

  Tensor predict_table(const Split& table, Context& context) override {
    try {
      return predict(Json::parse(file_bytes(file_).text()), table, context.job().data);
    } catch (const Json::exception& error) {
      throw InputError(file_.string() + " is damaged: " + error.what());
    }
  }

  Payload score(const std::string& dataset, Context& context) const {
    try {
      const Json stored = Json::parse(file_bytes(file_).text());
      DataSpec data{.use = DataSpec::Use::columns, .categorical = stored.at("categorical")};
      const Formula outcome = Formula(stored.at("outcome").get<std::string>() + " ~ 1").bound(data, {});
      data.columns = Formula(stored.at("formula")).columns(false);
      for (const std::string& column : outcome.columns())
        if (std::ranges::count(data.columns, column) == 0) data.columns.push_back(column);
      if (data.categorical.contains("site") && std::ranges::count(data.columns, "site") == 0)
        throw Error("a model with the site as a term says nothing of other sites, so it cannot be scored");
      const std::string split = split_to_score(*context.task_data());
      const Split& table = open_split(context, dataset, split, data);
      Predictions predictions{.labels = std::vector<float>(table.size(), NAN),
                              .categories = categories_in(context, dataset, split)};
      predictions.take_outputs(predict(stored, table, data));
      const Frame known(outcome, table, context.site());
      if (predictions.classes > 0)
        require_zero_or_one(known.outcome, outcome.outcome.name, "the model is of an outcome of no and yes");
      for (std::size_t row = 0; row < known.size(); ++row)
        predictions.labels[known.rows[row]] = static_cast<float>(known.outcome[row]);
      Payload result = score_predictions(predictions, context);
      if (std::cmp_less(result.samples, table.size()))
        context.warn(
            "has not scored rows that lack one of the model's values, or have a category that it has no estimate for");
      return result;
    } catch (const Json::exception& error) {
      throw InputError(file_.filename().string() + " is no model.json of a glm: " + error.what());
    }
  }

 private:
  Tensor predict(const Json& stored, const Split& table, const DataSpec& data) const {
    if (stored.at("format") != model_format)
      throw InputError(file_.string() + " is from a later Muster; upgrade this one");
    const Formula formula = Formula(stored.at("formula"))
                                .bound(data, data.categorical.contains("site") ? data.categorical.at("site") : Names());
    const Design::Levels levels = stored.at("levels");
    const Design::Levels all = Design::all_levels(formula);
    if (!std::ranges::equal(all, levels,
                            [](const auto& known, const auto& own) { return std::ranges::includes(known, own); }))
      throw InputError(file_.string() + " does not fit its inference.json");
    const Design design(formula, levels);
    const Frame frame(formula, table, "", Frame::Purpose::predict);
    const Json& coefficients = stored.at("coefficients");
    const Index shift = formula.intercept ? 1 : 0;
    VectorXd predictors =
        VectorXd::Constant(std::ssize(frame.rows), formula.intercept ? coefficients.at(0).get<double>() : 0);
    VectorXd values(frame.size());
    for (Index column = 0; column < design.size(); ++column) {
      design.fill(frame, column, 0, values);
      predictors += coefficients.at(column + shift).get<double>() * values;
    }
    const bool odds = stored.at("link") == "logit";
    const bool rates = stored.at("link") == "log";
    Tensor outputs = Tensor::allocate("outputs", DType::f64, {static_cast<std::int64_t>(table.size()), odds ? 2 : 1});
    const auto out = outputs.mutable_values<double>();
    std::ranges::fill(out, NAN);
    for (std::size_t row = 0; row < frame.size(); ++row) {
      double predictor = predictors[static_cast<Index>(row)] + (frame.offset.empty() ? 0 : frame.offset[row]);
      for (std::size_t place = 0; place < levels.size(); ++place)
        if (!all[place].empty() &&
            std::ranges::count(levels[place], frame.variables[place][row],
                               [](std::size_t level) { return static_cast<double>(level); }) == 0)
          predictor = NAN;
      if (odds) out[2 * frame.rows[row]] = 0;
      out[odds ? (2 * frame.rows[row]) + 1 : frame.rows[row]] = rates ? std::exp(predictor) : predictor;
    }
    return outputs;
  }

  std::filesystem::path file_;
};

}  // namespace

void add_inference(Findings& findings, const Formula& formula, const DataSpec& data, const Design::Levels& levels,
                   Family family, const Fit& fit) {
  Json spec{{"problem", family == Family::binomial ? "classification" : "regression"},
            {"columns", formula.columns(false)},
            {"categorical", Json::object()}};
  if (family == Family::binomial)
    spec["classes"] = formula.outcome.levels.empty() ? Names{"0", "1"} : formula.outcome.levels;
  for (const std::string& column : formula.columns(false))
    if (data.categorical.contains(column)) spec["categorical"][column] = data.categorical.at(column);
  for (const Variable& variable : formula.variables) {
    if (!variable.is_site()) continue;
    spec["columns"].push_back("site");
    spec["categorical"]["site"] = variable.levels;
  }
  Json categorical = spec["categorical"];
  for (const std::string& column : formula.columns())
    if (data.categorical.contains(column)) categorical[column] = data.categorical.at(column);
  // As in R, an aliased term adds nothing.
  const VectorXd estimates = fit.estimates.unaryExpr([](double value) { return std::isnan(value) ? 0 : value; });
  // The outcome is of no use in a prediction, and its column may be absent.
  findings.add_json("model.json", {{"format", model_format},
                                   {"formula", "`(outcome)` " + formula.text.substr(formula.right_side)},
                                   {"outcome", formula.text.substr(0, formula.right_side)},
                                   {"categorical", categorical},
                                   {"link", family == Family::binomial  ? "logit"
                                            : family == Family::poisson ? "log"
                                                                        : "identity"},
                                   {"levels", levels},
                                   {"coefficients", std::vector(estimates.begin(), estimates.end())}});
  findings.add_json("inference.json", {{"format", 1},
                                       {"model", {{"type", "glm.model"}, {"file", "model.json"}}},
                                       {"by_columns", true},
                                       {"data", spec}});
}

Payload score_fitted_model(const std::string& dataset, Context& context) {
  const auto* model = context.job().has_model ? dynamic_cast<const FittedModel*>(&context.model()) : nullptr;
  if (model == nullptr)
    throw Error("to score a regression, the job needs \"model: {type: glm.model, file: model.json}\"");
  return model->score(dataset, context);
}

void add_fitted_model(Registry& registry) {
  registry.add<FittedModel>("glm.model", "The result of a glm, for `muster predict` and the controller evaluate.",
                            {.only_tensors = true});
}

}  // namespace muster::analysis
