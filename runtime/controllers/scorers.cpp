#include "scorers.hpp"

#include <charconv>
#include <cmath>
#include <random>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace muster::controllers {

std::pair<std::optional<std::size_t>, std::vector<std::string>> read_scorers(Options& split) {
  const auto given = split.optional<std::vector<std::string>>(
      "sites", "how many sites are drawn to score it, or their names; by default, all");
  if (!given) return {};
  const std::string first = given->empty() ? "0" : given->front();
  double count = 0;
  if (given->size() > 1 ||
      std::from_chars(first.data(), first.data() + first.size(), count).ptr != first.data() + first.size()) {
    split.names_sites("sites", *given);
    return {std::nullopt, *given};
  }
  if (count < 1 || count > 1e9 || count != std::floor(count))
    split.reject("sites", "\"sites\" must be a whole number of at least 1, or a list of names");
  return {static_cast<std::size_t>(count), {}};
}

std::vector<std::string> drawn_scorers(Round& round, const std::string& split, std::size_t count,
                                       std::vector<std::string> able) {
  Context& context = round.context();
  const std::string key = fmt::format("scorers of {} {}", split, context.task().controller);
  // By site, the order in which they were drawn.
  Payload kept = context.load_state(key).value_or(Payload());
  const auto place = [&](const std::string& site) {
    return kept.metrics.contains(site) ? kept.metrics.at(site) : HUGE_VAL;
  };
  std::ranges::shuffle(able,
                       std::mt19937_64(context.seed(fmt::format("evaluate {} {}", split, context.task().attempt))));
  std::ranges::stable_sort(able, {}, place);
  std::set<std::string> datasets;
  std::vector<std::string> drawn;
  std::vector<std::string> rest;
  for (const std::string& site : able)
    (datasets.insert(round.dataset_of("evaluate", site)).second ? drawn : rest).push_back(site);
  for (const std::string& site : rest)
    if (drawn.size() < count) drawn.push_back(site);
  const std::size_t known = kept.metrics.size();
  for (const std::string& site : drawn) kept.metrics.emplace(site, kept.metrics.size());
  if (kept.metrics.size() > known) context.save_state(key, std::move(kept));
  return drawn;
}

bool rows_may_differ(Round& round, const std::string& split, const std::vector<Result>& results) {
  Context& context = round.context();
  const std::string key = "rows behind " + split;
  const Payload before = context.load_state(key).value_or(Payload());
  Payload now = before;
  now.meta["job"] = context.job().id;
  now.meta["sites"] = fmt::to_string(fmt::join(round.sites(), " "));
  // A script's data are not known to its site, so the count of rows stands in for them.
  for (const Result& result : results)
    now.meta["at " + result.site] = fmt::format("{} {}", round.changes_to(split, result.site), result.payload.samples);
  if (now.meta == before.meta) return false;
  const bool differs = before.meta.empty() || std::ranges::any_of(before.meta, [&](const auto& entry) {
                         return now.meta.at(entry.first) != entry.second;
                       });
  context.save_state(key, std::move(now));
  return differs;
}

}  // namespace muster::controllers
