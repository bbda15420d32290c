#include "sites.hpp"

#include <fmt/format.h>

#include "trees/packed_sums.hpp"

namespace muster::boosting {

Sites::Sites(Round& round, const Forest& forest, const Objective& objective)
    : round_(&round), forest_(forest), objective_(objective) {
  for (const std::string& site : forest.sites)
    if (!std::ranges::binary_search(round.sites(), site))
      throw Error(fmt::format("{} has left the job, and going on without its rows would change the model", site));
}

Names Sites::agree_on_masks() {
  const auto cohort = round_ != nullptr ? round_->agree_on_masks(forest_.sites) : std::nullopt;
  masked_ = cohort && cohort->size() > 1;
  if (cohort && !masked_)
    warn(cohort->front() + " is the only site that trains, so no mask hides its histograms from the server");
  return cohort.value_or(forest_.sites);
}

Outcome Sites::broadcast(const Names& sites, const std::string& task, Payload data, const Expected& expected,
                         bool may_be_behind) const {
  data.kind = PayloadKind::custom;
  if (answer_) return {.results = {{.site = sites.front(), .payload = answer_(task, std::move(data))}}};
  const auto check = [expected, may_be_behind](const Payload& result) {
    if (result.meta.contains("behind") && may_be_behind) return;
    for (const auto& [name, form] : expected)
      if (std::pair(result.at(name).dtype(), result.at(name).size()) != form)
        throw Error(fmt::format("tensor \"{}\" has another size or dtype than expected", name));
  };
  Outcome outcome = round_->broadcast({.name = task,
                                       .data = std::move(data),
                                       .accept = {.kinds = {PayloadKind::custom}, .check = check},
                                       .masked = masks(task)},
                                      {.sites = sites});
  outcome.require_ok();
  return outcome;
}

std::vector<Result> Sites::ask_first(const std::string& task, const Expected& expected) const {
  return broadcast(forest_.sites, task, {}, expected, false).results;
}

std::vector<Result> Sites::ask(const Names& sites, const std::string& task, Payload data, const Expected& expected,
                               bool may_be_behind) const {
  Outcome outcome = broadcast(sites, task, std::move(data), expected, may_be_behind);
  for (const Result& declined : outcome.sat_out)
    throw SitesDeclined(fmt::format("{} now sits out ({}), and going on without its rows would change the model",
                                    declined.site, declined.cause));
  const auto is_behind = [](const Result& result) { return result.payload.meta.contains("behind"); };
  if (masks(task) && !(may_be_behind && std::ranges::any_of(outcome.results, is_behind))) {
    round_->unmask(outcome, sites.size(), {});
    outcome.results.resize(1);
  }
  return std::move(outcome.results);
}

std::vector<Result> Sites::ask(const std::string& task, Payload data, const Expected& expected) const {
  return ask(forest_.sites, task, std::move(data), expected, false);
}

std::vector<Result> Sites::ask_on_trees(const std::string& task, Payload data, const Expected& expected) const {
  // A first round that is tried again with other sites has other bins, which a site must not take for those it has.
  const auto hash = [](const std::vector<float>& values) {
    return std::hash<std::string_view>()({reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)});
  };
  std::size_t basis = hash(forest_.base_scores);
  for (const std::vector<float>& own : forest_.edges) basis = (basis * 31) + hash(own);
  data.meta["basis"] = static_cast<std::int64_t>(basis);
  data.meta["trees"] = static_cast<std::int64_t>(forest_.trees.size());
  std::vector<Result> results = ask(forest_.sites, task, data, expected, true);
  Names behind;
  for (const Result& result : results)
    if (result.payload.meta.contains("behind")) behind.push_back(result.site);
  if (behind.empty()) return results;

  std::vector<float> base = forest_.base_scores;
  for (float& margin : base) margin = objective_.margin_of(margin);
  data.tensors.push_back(Tensor::of("base", base));
  pack(data, "columns", forest_.columns);
  pack(data, "edges", forest_.edges);
  pack(data, "model", forest_.trees);
  // Masks cancel only among sites that have had the same task.
  if (masks(task)) return ask(forest_.sites, task, std::move(data), expected, false);
  for (Result& result : ask(behind, task, std::move(data), expected, false))
    *std::ranges::find(results, result.site, &Result::site) = std::move(result);
  return results;
}

std::vector<Tree> grow_round(const Forest& forest, const Sites& sites, const GrowthRules& rules, std::uint64_t seed) {
  const Scales scales = scales_for({forest.largest[0], forest.largest[1]});
  const auto ask = [&](const std::vector<Tree>& growing, const std::vector<NodeOfTree>& nodes, std::span<Sums> sums) {
    // A masked word is random in all of its bits, so it cannot be packed.
    Payload data{.tensors = {as_bytes("nodes", nodes)},
                 .meta = {{"gradient_scale", scales.gradient},
                          {"hessian_scale", scales.hessian},
                          {"seed", static_cast<std::int64_t>(seed)},
                          {"packed", !sites.are_masked()}}};
    pack(data, "growing", growing);
    if (sites.are_masked())
      return sites.ask_on_trees("boost.histograms", data, {{"histograms", {DType::i64, 2 * sums.size()}}})
          .front()
          .payload.at("histograms")
          .read(0, std::span(reinterpret_cast<std::int64_t*>(sums.data()), 2 * sums.size()));
    for (const Result& result : sites.ask_on_trees("boost.histograms", data, {})) {
      const Tensor* packed = result.payload.find("packed histograms");
      if (packed == nullptr || packed->dtype() != DType::u8 || !add_packed_sums(packed->values<std::uint8_t>(), sums))
        throw RoundFailed(result.site + " sent malformed histograms");
    }
  };
  return grow({rules, slots_of(forest.edges), forest.base_scores.size(), scales, seed}, ask);
}

std::vector<Result> add_trees(Forest& forest, const Sites& sites, const std::vector<Tree>& trees) {
  Payload data;
  pack(data, "growing", trees);

  std::vector<Result> results = sites.ask_on_trees("boost.evaluate", data, {{"largest", {DType::f32, 2}}});
  forest.trees.insert(forest.trees.end(), trees.begin(), trees.end());
  forest.largest = {0, 0};
  for (const Result& result : results) {
    const Tensor& own = result.payload.at("largest");
    if (!own.finite())
      throw Error(
          fmt::format("the gradients at {} are no longer finite; lower eta, or set max_delta_step", result.site));
    for (const int half : {0, 1}) forest.largest[half] = std::max(forest.largest[half], own.values<float>()[half]);
  }
  return results;
}

}  // namespace muster::boosting
