#include "forest.hpp"

#include <fmt/format.h>

namespace muster::boosting {

Payload Forest::save() const {
  Payload saved{.tensors = {Tensor::of("base", base_scores), Tensor::of("largest", largest)},
                .meta = {{"settings", settings}, {"best_iteration", best_iteration}, {"best_score", best_score}}};
  pack(saved, "sites", sites);
  pack(saved, "columns", columns);
  pack(saved, "edges", edges);
  pack(saved, "trees", trees);
  return saved;
}

Forest Forest::load(const Payload& saved) {
  const auto floats = [&](const char* name) {
    const auto values = saved.at(name).values<float>();
    return std::vector(values.begin(), values.end());
  };
  return {get<std::string>(saved.meta, "settings"),
          unpack<std::string>(saved, "sites"),
          unpack<std::string>(saved, "columns"),
          unpack<std::vector<float>>(saved, "edges"),
          floats("base"),
          unpack<Tree>(saved, "trees"),
          floats("largest"),
          get<std::int64_t>(saved.meta, "best_iteration"),
          get<double>(saved.meta, "best_score")};
}

Sites::Sites(Round& round, const Forest& forest, const Objective& objective, bool secure)
    : round_(&round), forest_(forest), objective_(objective), secure_(secure) {
  for (const std::string& site : forest.sites)
    if (!std::ranges::binary_search(round.sites(), site))
      throw Error(fmt::format("{} has left the job, and going on without its rows would change the model", site));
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
