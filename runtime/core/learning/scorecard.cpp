#include <cmath>
#include <map>
#include <numeric>

#include <muster/samples.hpp>
#include <muster/scoring.hpp>

#include "core/learning/card.hpp"

namespace muster {
namespace {

bool is_scored(const Predictions& predictions, std::size_t row) {
  const float label = predictions.labels[row];
  return !std::isnan(predictions.values[row * std::max<std::size_t>(predictions.classes, 1)]) && !std::isnan(label) &&
         (predictions.classes == 0 || label >= 0) && (predictions.weights.empty() || predictions.weights[row] > 0);
}

Card card_of(const Predictions& predictions, const std::vector<Subgroups>& subgroups, double threshold) {
  Card card = empty_card(subgroups);
  std::vector<std::map<std::int32_t, ScoreRow>> histograms(card.size());
  const auto add = [&](std::size_t place, std::size_t row) {
    if (!is_scored(predictions, row)) return;
    const double chance = predictions.values[(2 * row) + 1];
    const bool event = predictions.labels[row] > 0;
    GroupSums& group = card.at(place);
    ++group.cells.at(event ? 1 : 0).at(chance >= threshold ? 1 : 0);
    group.squared_errors += std::pow(chance - (event ? 1 : 0), 2);
    GroupSums::Tenth& tenth = group.calibration.at(static_cast<std::size_t>(std::clamp(10 * chance, 0.0, 9.0)));
    tenth = {tenth.rows + 1, tenth.events + (event ? 1 : 0), tenth.predicted + chance};
    const std::int32_t bin = bin_of(chance);
    ScoreRow& scores = histograms[place].try_emplace(bin, ScoreRow{0, bin, bin}).first->second;
    ++(event ? scores.positives : scores.negatives);
    ++scores.rows;
  };
  const std::size_t rows = predictions.labels.size();
  for (std::size_t row = 0; row < rows; ++row) add(0, row);
  for (std::size_t first = 1; const Subgroups& by : subgroups) {
    const std::vector<double> places = predictions.categories(by);
    if (places.size() != rows) throw Error("the column \"" + by.column + "\" has other rows than the model has scored");
    for (std::size_t row = 0; row < rows; ++row)
      add(first + (std::isnan(places[row]) ? by.levels.size() : static_cast<std::size_t>(places[row])), row);
    first += by.levels.size() + 1;
  }
  for (std::size_t place = 0; place < card.size(); ++place)
    for (const auto& [bin, scores] : histograms[place]) card[place].scores.push_back(scores);
  return card;
}

}  // namespace

void Predictions::take_outputs(const Tensor& outputs) {
  const auto width = static_cast<std::size_t>(outputs.shape().at(1));
  classes = width > 1 ? width : 0;
  values.resize(outputs.size());
  outputs.read(0, values);
  for (auto rest = std::span(values); classes > 0 && !rest.empty(); rest = rest.subspan(classes)) {
    const auto row = rest.first(classes);
    const double top = std::ranges::max(row);
    for (double& value : row) value = std::exp(value - top);
    const double total = std::accumulate(row.begin(), row.end(), 0.0);
    for (double& value : row) value /= total;
  }
}

Predictions::Categories categories_in(Context& context, const std::string& dataset, const std::string& split) {
  return [&context, dataset, split](const Subgroups& by) {
    const DataSpec wanted{
        .use = DataSpec::Use::columns, .columns = {by.column}, .categorical = {{by.column, by.levels}}};
    const Split& table = open_split(context, dataset, split, wanted);
    if (table.columns() != wanted.columns)
      throw Error("subgroups need a table with the column \"" + by.column + "\", and the dataset \"" + dataset +
                  "\" is none");
    return table.column(by.column).values;
  };
}

bool asks_for_scorecard(const Context& context) {
  return context.task_data() != nullptr && context.task_data()->meta.contains(threshold_key) &&
         dynamic_cast<const ScoresModels*>(context.controller()) != nullptr;
}

Payload with_scorecard(Payload result, const Predictions& predictions, Context& context) {
  const bool masked = context.task().name == masked_scorecard_task;
  if (!asks_for_scorecard(context) || predictions.classes != 2) {
    if (masked && result.samples == 0) throw TaskDeclined("it has no rows to score");
    if (masked) throw Error("under masks, only a model of two classes can be scored");
    return result;
  }
  const Card card = card_of(
      predictions, dynamic_cast<const ScoresModels&>(*context.controller()).scoring().subgroups(context.job().data),
      get<double>(context.task_data()->meta, threshold_key));
  if (!predictions.weights.empty())
    context.warn("has weights for its rows, but in the result's scores/ each row counts once");
  if (masked)
    return {.kind = PayloadKind::custom, .tensors = {dense_card(card)}, .samples = std::llround(card.front().rows())};
  add_card(result, card);
  return result;
}

Payload score_predictions(const Predictions& predictions, Context& context) {
  const std::size_t width = std::max<std::size_t>(predictions.classes, 1);
  Tally tally;
  std::int64_t used = 0;
  for (std::size_t row = 0; row < predictions.labels.size(); ++row) {
    if (!is_scored(predictions, row)) continue;
    ++used;
    const auto values = std::span(predictions.values).subspan(row * width, width);
    const std::array weight{predictions.weights.empty() ? 1 : predictions.weights[row]};
    if (predictions.classes == 0) {
      tally.add_values(std::array{static_cast<float>(values[0])}, std::array{predictions.labels[row]}, weight);
      continue;
    }
    const auto label = static_cast<std::int64_t>(predictions.labels[row]);
    if (std::cmp_greater_equal(label, width)) throw Error("a label is of a class that the model does not have");
    tally.add_probabilities(values, std::array{label}, weight);
    tally.add_loss(-weight[0] * std::log(std::max(values[label], 1e-16)), weight[0]);
  }
  context.set_rows_used(used);
  return with_scorecard(tally.result(used), predictions, context);
}

}  // namespace muster
