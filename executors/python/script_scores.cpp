#include "script_scores.hpp"

#include <cmath>

#include <fmt/format.h>

#include <muster/scorecard.hpp>
#include <muster/text.hpp>

namespace muster::python {

Payload sums_of_scores(const Payload& sent, const Json& categories, const std::string& script, Context& context) {
  const Tensor& scores = sent.at("scores");
  const auto labels = sent.at("labels").values<float>();
  if (scores.shape().size() != 2 || scores.shape()[1] < 2 || scores.shape()[0] != std::ssize(labels))
    throw Error(script + " has sent other numbers of scores and labels");
  const auto places_of = [&](const Subgroups& by) {
    if (!categories.contains(by.column))
      throw FatalError(fmt::format(
          R"(the job has the subgroups "{0}", so {1} must send each row's, as in FLModel(subgroups={{"{0}": values}}))",
          by.column, script));
    std::vector<double> meanings;
    for (const Json& text : categories.at(by.column)) {
      const auto level = std::ranges::find(by.levels, text.get<std::string>());
      if (level == by.levels.end())
        throw DataError(script,
                        fmt::format("the subgroups \"{}\" have a category that the job does not list", by.column),
                        text.dump());
      meanings.push_back(static_cast<double>(level - by.levels.begin()));
    }
    std::vector<double> places;
    for (const std::int64_t code : sent.at("subgroups/" + by.column).values<std::int64_t>())
      places.push_back(code < 0 ? NAN : meanings.at(code));
    return places;
  };
  Payload result = score_predictions({.classes = static_cast<std::size_t>(scores.shape()[1]),
                                      .values = {scores.values<double>().begin(), scores.values<double>().end()},
                                      .labels = {labels.begin(), labels.end()},
                                      .categories = places_of},
                                     context);
  if (result.kind != PayloadKind::metrics) return result;
  result.meta = sent.meta;
  std::vector<std::string> replaced;
  std::vector<std::string> averaged;
  for (const auto& [name, value] : sent.metrics)
    (result.metrics.emplace(name, value).second ? averaged : replaced).push_back(name);
  if (!replaced.empty())
    context.warn(
        fmt::format("runs {}, whose own {} gives way to the one that its scores give", script, list_names(replaced)));
  if (!averaged.empty())
    context.warn(fmt::format("runs {}, whose own {} is averaged over the sites; the metrics of its scores are pooled",
                             script, list_names(averaged)));
  return result;
}

}  // namespace muster::python
