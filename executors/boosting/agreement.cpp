#include "agreement.hpp"

#include <bit>
#include <cmath>
#include <set>

#include <fmt/format.h>

#include <muster/text.hpp>

namespace muster::boosting {
namespace {

constexpr std::size_t max_slots = std::size_t{1} << 24U;
constexpr float above_all = std::numeric_limits<float>::max();

Names common_columns(const std::vector<Result>& results) {
  std::vector<Names> lists;
  lists.reserve(results.size());
  for (const Result& result : results) lists.push_back(unpack<std::string>(result.payload, "columns"));
  if (std::ranges::all_of(lists, are_numbered)) return std::ranges::max(lists, {}, &Names::size);
  std::map<std::string, Names> holders;
  for (std::size_t i = 0; i < lists.size(); ++i)
    for (const std::string& column : lists[i]) holders[column].push_back(results[i].site);
  for (const auto& [column, having] : holders) {
    Names lacking;
    for (const Result& result : results)
      if (!std::ranges::binary_search(having, result.site)) lacking.push_back(result.site);
    if (!lacking.empty())
      throw Error(fmt::format(
          "the column \"{:.200}\" is at {}, but not at {}; add it there, or list the inputs under data.columns", column,
          list_names(having), list_names(lacking)));
  }
  return lists.front();
}

/// Whole numbers in the order of the finite floats, and back.
std::int64_t key_of(float value) {
  return value < 0 ? -std::int64_t{std::bit_cast<std::int32_t>(-value)} : std::bit_cast<std::int32_t>(value);
}
float value_of(std::int64_t key) {
  return (key < 0 ? -1.0F : 1.0F) * std::bit_cast<float>(static_cast<std::int32_t>(std::abs(key)));
}

/// The search for the pooled value that has `rank` others before it, which lies from `low` to `high`.
struct Search {
  std::int64_t rank;
  std::int64_t low = key_of(-above_all);
  std::int64_t high = key_of(above_all);

  std::int64_t middle() const { return high - ((high - low) / 2); }
};

/// Halves every search at once, 32 times. The quantiles are exact, so they do not depend on which site has a row.
void bisect(std::vector<std::vector<Search>>& searches, const Sites& sites, const Payload& columns) {
  const auto open = [](const std::vector<Search>& own) {
    return std::ranges::any_of(own, [](const Search& one) { return one.low < one.high; });
  };
  while (std::ranges::any_of(searches, open)) {
    Edges probes;
    std::size_t count = 0;
    for (const std::vector<Search>& own : searches) {
      std::ranges::transform(own, std::back_inserter(probes.emplace_back()),
                             [](const Search& one) { return value_of(one.middle()); });
      count += own.size();
    }
    Payload data = columns;
    pack(data, "probes", probes);
    std::vector<std::uint64_t> below(count);
    for (const Result& result : sites.ask("boost.ranks", data, {{"ranks", {DType::i64, count}}}))
      std::ranges::transform(below, result.payload.at("ranks").values<std::int64_t>(), below.begin(), std::plus());
    auto next = below.begin();
    for (std::vector<Search>& own : searches) {
      for (Search& one : own) {
        if (std::cmp_less_equal(*next++, one.rank))
          one.low = one.middle();
        else
          one.high = std::max(one.middle() - 1, one.low);
      }
    }
  }
}

Edges find_edges(const Sites& sites, const Names& names, const Names& feature_names, std::size_t max_bin) {
  const std::size_t features = feature_names.size();
  Payload columns;
  pack(columns, "columns", names);
  std::vector<std::set<float>> values(features);
  std::vector<double> counts(features);
  std::vector<bool> many(features);
  for (const Result& result : sites.ask(
           "boost.values", columns, {{"counts", {DType::i64, features}}, {"values/ends", {DType::i64, features}}})) {
    const bool too_few = result.payload.meta.contains(too_few_in("values"));
    Names empty;
    for (std::size_t feature = 0; const auto& own : unpack<std::vector<float>>(result.payload, "values")) {
      const std::int64_t count = result.payload.at("counts").values<std::int64_t>()[feature];
      if (count < 0 || count >> 32 > 0 || !std::ranges::all_of(own, [](float value) { return std::isfinite(value); }))
        throw RoundFailed(result.site + " sent malformed values");
      counts[feature] += static_cast<double>(count);
      values[feature].insert(own.begin(), own.end());
      many[feature] = many[feature] || (own.empty() && count > 0) || values[feature].size() > max_bin;
      if (count == 0) empty.push_back(feature_names[feature]);
      ++feature;
    }
    if (too_few)
      sites.warn(result.site +
                 " has a column with fewer values than policy.min_count, which have no part in its bins' edges");
    // A sparse file leaves many of its columns out, and that is no fault.
    if (!empty.empty() && !are_numbered(names))
      sites.warn(fmt::format("the column {} is empty at {}{}", list_names(empty), result.site,
                             too_few ? ", or has too few values" : ""));
  }
  std::size_t slots = 0;
  for (std::size_t feature = 0; feature < features; ++feature)
    slots += (many[feature] ? max_bin : values[feature].size()) + 2;
  if (slots > max_slots)
    throw Error(fmt::format("the features would have about {} bins in all, and the limit is {}; lower max_bin", slots,
                            max_slots));

  std::vector<std::vector<Search>> searches(features);
  for (std::size_t feature = 0; feature < features; ++feature)
    for (std::size_t bin = 0; bin < max_bin && many[feature]; ++bin)
      searches[feature].push_back(
          {static_cast<std::int64_t>(counts[feature] * static_cast<double>(bin) / static_cast<double>(max_bin))});
  bisect(searches, sites, columns);
  Edges edges;
  for (std::size_t feature = 0; feature < features; ++feature) {
    if (many[feature]) values[feature].clear();
    for (const Search& found : searches[feature]) values[feature].insert(value_of(found.low));
    // Each value but the least ends the bin before it.
    edges.emplace_back(std::next(values[feature].begin(), values[feature].empty() ? 0 : 1), values[feature].end())
        .push_back(above_all);
  }
  return edges;
}

}  // namespace

void agree(Forest& forest, const Sites& sites, const Params& params, const Objective& objective, const DataSpec& data) {
  const std::vector<Result> results =
      sites.ask_first("boost.describe", {{"labels", {DType::f64, objective.outputs + 1}}});
  forest.sites.clear();
  for (const Result& result : results) forest.sites.push_back(result.site);
  forest.columns = common_columns(results);
  for (const auto& [column, categories] : data.categorical)
    if (std::ranges::count(forest.columns, column) == 0)
      throw Error(fmt::format("data.categorical lists \"{}\", which is no input column of the sites{}", column,
                              suggest(column, forest.columns)));
  std::vector<double> sums(objective.outputs + 1);
  for (const Result& result : results)
    std::ranges::transform(sums, result.payload.at("labels").values<double>(), sums.begin(), std::plus());
  forest.base_scores = objective.base_scores(sums);
  if (params.base_score) std::ranges::fill(forest.base_scores, static_cast<float>(*params.base_score));
  forest.edges = find_edges(sites, forest.columns, features_of(forest.columns, data), params.max_bin);
}

}  // namespace muster::boosting
