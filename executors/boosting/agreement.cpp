#include "agreement.hpp"

#include <fmt/format.h>

#include <muster/text.hpp>

#include "edge_search.hpp"
#include "sums/sums.hpp"

namespace muster::boosting {
namespace {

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

void warn_of_gaps(const Sites& sites, const Payload& columns, const Names& features) {
  for (const Result& result : sites.ask("boost.gaps", columns, {{"gaps", {DType::u8, features.size()}}})) {
    const bool too_few = result.payload.meta.contains(too_few_in("values"));
    Names empty;
    for (std::size_t feature = 0; feature < features.size(); ++feature)
      if (result.payload.at("gaps").values<std::uint8_t>()[feature] != 0) empty.push_back(features[feature]);
    if (too_few)
      sites.warn(result.site +
                 " has a column with fewer values than policy.min_count, which have no part in its bins' edges");
    // A sparse file leaves many of its columns out, and that is no fault.
    if (!empty.empty() && !are_numbered(features))
      sites.warn(fmt::format("the column {} is empty at {}{}", list_names(empty), result.site,
                             too_few ? ", or has too few values" : ""));
  }
}

}  // namespace

void agree(Forest& forest, Sites& sites, const Params& params, const Objective& objective, const DataSpec& data) {
  std::vector<Result> results = sites.ask_first("boost.describe", {});
  forest.sites.clear();
  for (const Result& result : results) forest.sites.push_back(result.site);
  forest.sites = sites.agree_on_masks();
  std::erase_if(results, [&](const Result& result) { return !std::ranges::binary_search(forest.sites, result.site); });
  forest.columns = common_columns(results);
  for (const auto& [column, categories] : data.categorical)
    if (std::ranges::count(forest.columns, column) == 0)
      throw Error(fmt::format("data.categorical lists \"{}\", which is no input column of the sites{}", column,
                              suggest(column, forest.columns)));
  const auto sums = add_wide_sums(sites.ask("boost.labels", {}, {}), "labels", objective.outputs + 1);
  if (!sums) throw Error("the sum of a site's labels is too large; give them in a larger unit");
  forest.base_scores = objective.base_scores(*sums);
  if (params.base_score) std::ranges::fill(forest.base_scores, static_cast<float>(*params.base_score));

  Payload columns;
  pack(columns, "columns", forest.columns);
  const Names features = features_of(forest.columns, data);
  warn_of_gaps(sites, columns, features);
  forest.edges = find_edges(features.size(), params.max_bin, [&](const Edges& probes, std::size_t count) {
    Payload asked = columns;
    pack(asked, "probes", probes);
    std::vector<std::uint64_t> below(count);
    for (const Result& result : sites.ask("boost.ranks", asked, {{"ranks", {DType::i64, count}}}))
      std::ranges::transform(below, result.payload.at("ranks").values<std::int64_t>(), below.begin(), std::plus());
    return below;
  });
}

}  // namespace muster::boosting
