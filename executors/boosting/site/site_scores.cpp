#include "site_scores.hpp"

#include <fmt/format.h>

#include <muster/scorecard.hpp>

#include "scores.hpp"
#include "site_rows.hpp"
#include "trees/cox.hpp"

namespace muster::boosting {
namespace {

/// A hazard ratio is no guess at a label, so the errors of a regression would mean nothing.
Payload score_risks(std::span<const float> risks, const Labels& labels, Context& context) {
  context.set_rows_used(labels.events());
  const std::vector<float> weights = labels.all_weights();
  return {.kind = PayloadKind::metrics,
          .samples = std::ssize(labels.values),
          .metrics = {{cox_metric, RiskSets(labels.values, weights).loss(risks) / labels.weight_of_events()}},
          .weight = labels.weight_of_events()};
}

}  // namespace

Payload score_model(const ParsedModel& model, const std::string& dataset, Context& context) {
  const std::string split = split_to_score(*context.task_data());
  const SiteRows rows(context, dataset, split, model.objective);
  Names columns = rows.columns();
  Names wanted = model.features;
  for (std::size_t place = 0; model.features.empty() && place < model.width; ++place)
    wanted.push_back(fmt::format("#{}", place));
  if (model.features.empty() && are_numbered(columns)) columns = wanted;
  const Names own = features_of(columns, context.job().data);
  const Features features = rows.features(columns);
  const std::size_t count = rows.labels().values.size();
  Tensor inputs = Tensor::allocate("inputs", DType::f32, {static_cast<std::int64_t>(count), std::ssize(wanted)});
  const auto cells = inputs.mutable_values<float>();
  for (std::size_t place = 0; place < wanted.size(); ++place) {
    const auto found = std::ranges::find(own, wanted[place]);
    if (found == own.end())
      throw DataError(split, fmt::format("the model takes \"{:.200}\", which the {} split does not give; the job's "
                                         "\"data\" must be as in training",
                                         wanted[place], split));
    for (std::size_t row = 0; row < count; ++row)
      cells[(row * wanted.size()) + place] = features[found - own.begin()][row];
  }
  if (model.objective.kind == Loss::cox)
    return score_risks(model.predict(inputs).values<float>(), rows.labels(), context);
  Predictions predictions{.labels = rows.labels().values,
                          .weights = rows.labels().weights,
                          .categories = categories_in(context, dataset, split)};
  predictions.take_outputs(model.predict(inputs));
  return score_predictions(predictions, context);
}

}  // namespace muster::boosting
