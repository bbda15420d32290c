#include "robust_rule.hpp"

#include <numeric>
#include <random>

#include <fmt/format.h>

namespace muster::aggregators {
namespace {

void mix_with_neighbours(Updates& updates, std::size_t f) {
  const std::size_t n = updates.count();
  std::vector<double> distances = updates.distances();
  std::vector<Blend> blends;
  for (std::size_t i = 0; i < n; ++i) {
    distances[(i * n) + i] = -1;
    blends.push_back(
        mean_of(std::span<const std::size_t>(ranking(std::span(distances).subspan(i * n, n))).first(n - f)));
  }
  updates.become(std::move(blends));
}

/// Returns each update's bucket.
std::vector<std::size_t> put_in_buckets(Updates& updates, std::size_t size, std::uint64_t seed) {
  clip(updates);
  std::vector<std::size_t> order(updates.count());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, std::mt19937_64(seed));
  std::vector<Blend> blends;
  std::vector<std::size_t> buckets(order.size());
  for (std::size_t at = 0; at < order.size(); ++at) {
    if (at % size == 0) blends.push_back(mean_of(std::span(order).subspan(at, std::min(size, order.size() - at))));
    buckets[order[at]] = at / size;
  }
  updates.become(std::move(blends));
  return buckets;
}

}  // namespace

std::vector<std::size_t> ranking(std::span<const double> values) {
  std::vector<std::size_t> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t index) { return values[index]; });
  return order;
}

void clip(Updates& updates, double limit) {
  std::vector<Blend> blends;
  bool changes = false;
  for (const double norm : updates.norms()) {
    blends.push_back(std::isfinite(norm) ? Blend{{blends.size(), std::min(1.0, limit / norm)}} : Blend());
    changes = changes || !std::isfinite(norm) || norm > limit;
  }
  if (changes) updates.become(std::move(blends));
}

RobustRule::RobustRule(Options& options, Needs needs) : needs_(needs) {
  const char* help = "how many sites may be hostile";
  constexpr Range range{.min = 0, .max = 1e6};
  f_ = needs.requires_f ? options.required<std::size_t>("f", help, range)
                        : options.get<std::size_t>("f", 0, help, range);
  for (Options* entry : options.sections("before", "steps that change the updates first, in order")) {
    Step& step = steps_.emplace_back(
        entry->choice("type", {"nnm", "bucketing", "clip"},
                      "mixes each update with its nearest neighbours, averages random groups, or limits each norm"));
    if (step.type == "bucketing")
      step.size = entry->get<std::size_t>("size", 2, "for bucketing, the updates in a group", {.min = 1, .max = 1000});
    if (step.type == "clip")
      step.norm = entry->required<double>("norm", "for clip, the largest L2 norm of an update", above(0));
    if (step.type == "nnm" && f_ == 0 && !needs.requires_f)
      entry->reject("type", "nnm needs the rule to have an \"f\" of at least 1");
  }
  if (steps_.size() > 4) options.reject("before", "\"before\" takes at most 4 steps");
}

std::size_t RobustRule::min_results() const {
  std::size_t least = (needs_.per_f * f_) + needs_.more;
  for (const Step& step : steps_) least = ((least - 1) * step.size) + 1;
  return least;
}

std::size_t RobustRule::bears(std::size_t sites) const {
  const std::size_t most = (std::max<std::size_t>(sites, 1) - 1) / 2;
  // A rule such as the median bears any minority without being told of one.
  return f_ == 0 && !needs_.requires_f && needs_.per_f > 1 ? most : std::min(f_, most);
}

Payload RobustRule::aggregate(const Payload& model, const std::vector<Result>& results, Context& context) {
  if (results.size() < min_results())
    throw RoundFailed(
        fmt::format("with f = {}, the rule needs {} results, but there are {}", f_, min_results(), results.size()));
  Updates updates(model, results, context);
  std::vector<std::size_t> rows(results.size());
  std::iota(rows.begin(), rows.end(), 0);
  for (const Step& step : steps_) {
    if (step.type == "nnm") mix_with_neighbours(updates, f_);
    if (step.type == "clip") clip(updates, step.norm);
    if (step.type != "bucketing") continue;
    const auto buckets = put_in_buckets(updates, step.size, context.seed("bucketing"));
    for (std::size_t& row : rows) row = buckets[row];
  }
  std::vector<Metadata> notes(updates.count());
  Payload next = combine(updates, notes, context);
  for (std::size_t i = 0; i < results.size(); ++i) {
    context.annotate(results[i].site, "norm", updates.original_norms()[i]);
    for (const auto& [name, value] : notes[rows[i]]) context.annotate(results[i].site, name, value);
  }
  return next;
}

}  // namespace muster::aggregators
