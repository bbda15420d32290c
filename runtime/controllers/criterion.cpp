#include "criterion.hpp"

#include <ranges>

#include <fmt/format.h>

#include <muster/text.hpp>

namespace muster::controllers {

Criterion::Criterion(Options& options, const std::string& key, const std::string& help) {
  const auto given =
      options.optional<std::vector<std::string>>(key, help + "; by default the loss, and of several their product");
  const std::string goal =
      options.choice("goal", {"auto", "min", "max"}, "which way is better, for a metric of your own");
  named_ = given.has_value();
  names_ = given.value_or(std::vector<std::string>{"loss"});
  if (names_.empty()) options.reject(key, fmt::format("\"{}\" must name a metric", key));
  rises_ = goal == "max";
  if (goal != "auto") return;
  const auto& known = known_metrics();
  for (const std::string& name : names_) {
    if (!known.contains(name))
      options.reject(key,
                     fmt::format("\"{}\" is no built-in metric, so it needs \"goal: min\" or \"goal: max\"{}", name,
                                 suggest(name, {std::views::keys(known).begin(), std::views::keys(known).end()})));
    rises_ = known.at(name);
    if (rises_ != known.at(names_.front()))
      options.reject(key, fmt::format("{} and {} improve in opposite directions, so their product means nothing",
                                      names_.front(), name));
  }
}

double Criterion::score(const Metrics& metrics) const {
  // Counts of classes with no loss, as an evaluation with noise sends them, go by their accuracy.
  if (!named_ && !metrics.contains("loss") && metrics.contains("recall_micro")) return metrics.at("recall_micro");
  double product = rises_ ? 1 : -1;
  for (const std::string& name : names_)
    product *= metrics.contains(name) ? metrics.at(name) : std::numeric_limits<double>::quiet_NaN();
  return product;
}

void Criterion::require(const Metrics& metrics, const std::string& split) const {
  const auto reported = std::views::keys(metrics);
  for (const std::string& name : names_)
    if (named_ && !metrics.empty() && !metrics.contains(name))
      throw RoundFailed(fmt::format("the sites report no metric \"{}\" for {}{}", name, split,
                                    suggest(name, {reported.begin(), reported.end()})));
}

}  // namespace muster::controllers
