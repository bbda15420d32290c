#include "grower.hpp"

#include <cmath>
#include <numeric>
#include <random>

namespace muster::boosting {
namespace {

using Histogram = std::vector<Sums>;

/// A level whose histograms are larger is asked for in parts, the deepest first, which bounds the server's memory.
constexpr std::size_t max_result_bytes = std::size_t{16} << 20U;
constexpr double least_gain = 1e-6;

/// The power of two that brings the largest value to at most 2^30.
double scale_for(float largest) { return largest > 0 ? std::ldexp(1, 29 - std::ilogb(largest)) : 1; }

struct Cut {
  /// In float32, as XGBoost's is, so that the same splits tie.
  float gain = 0;
  std::int32_t feature = 0;
  std::int32_t bin = 0;
  bool missing_left = false;
  Sums left;
};

/// A node whose histogram the sites are to give. With its parent's, that gives its sibling's too.
struct Request {
  std::int32_t tree;
  std::int32_t node;
  int depth = 0;
  std::int32_t sibling = 0;
  Histogram parent;
};

class Grower {
 public:
  Grower(const Forest& forest, const Params& params, std::uint64_t seed)
      : params_(params),
        slots_(slots_of(forest.edges)),
        gradient_unit_(1 / scale_for(forest.largest[0])),
        hessian_unit_(1 / scale_for(forest.largest[1])),
        seed_(seed),
        trees_(forest.base_scores.size(), Tree(1)) {
    std::mt19937_64 random(seed);
    for (std::int32_t tree = 0; tree < std::ssize(trees_); ++tree) {
      std::vector<std::int32_t>& chosen = features_.emplace_back(forest.edges.size());
      std::iota(chosen.begin(), chosen.end(), 0);
      std::ranges::shuffle(chosen, random);
      chosen.resize(
          std::max<std::size_t>(static_cast<std::size_t>(params.colsample * static_cast<double>(chosen.size())), 1));
      std::ranges::sort(chosen);
      waiting_.push_back({tree, 0});
    }
  }

  std::vector<Tree> grow(const Sites& sites) {
    const std::size_t at_once = std::max<std::size_t>(max_result_bytes / sizeof(Sums) / slots_.back(), 1);
    while (!waiting_.empty()) {
      const auto first = waiting_.end() - static_cast<std::ptrdiff_t>(std::min(at_once, waiting_.size()));
      std::vector<Request> requests(std::make_move_iterator(first), std::make_move_iterator(waiting_.end()));
      waiting_.erase(first, waiting_.end());
      const std::vector<Result> results = sites.ask_on_trees(
          "boost.histograms", task_for(requests), {{"histograms", {DType::i64, 2 * requests.size() * slots_.back()}}});
      for (std::size_t i = 0; i < requests.size(); ++i) {
        auto& [tree, node, depth, sibling, rest] = requests[i];
        Histogram own = summed(results, i);
        std::ranges::transform(rest, own, rest.begin(), std::minus());
        settle(tree, node, depth, std::move(own));
        if (!rest.empty()) settle(tree, sibling, depth, std::move(rest));
      }
    }
    return trees_;
  }

 private:
  Payload task_for(const std::vector<Request>& requests) const {
    std::vector<std::int32_t> nodes;
    for (const Request& request : requests) nodes.insert(nodes.end(), {request.tree, request.node});
    Payload data{.tensors = {Tensor::of("nodes", nodes)},
                 .meta = {{"gradient_scale", 1 / gradient_unit_},
                          {"hessian_scale", 1 / hessian_unit_},

                          {"seed", static_cast<std::int64_t>(seed_)}}};
    pack(data, "growing", trees_);
    return data;
  }

  Histogram summed(const std::vector<Result>& results, std::size_t index) {
    Histogram sums(slots_.back());
    const std::size_t size = sums.size() * sizeof(Sums);
    for (const Result& result : results) {
      const auto* own = reinterpret_cast<const Sums*>(
          result.payload.at("histograms").bytes().read(index * size, size, scratch_).data());
      std::ranges::transform(sums, std::span(own, sums.size()), sums.begin(), std::plus());
    }
    return sums;
  }

  double hessian(const Sums& sums) const { return static_cast<double>(sums.hessian) * hessian_unit_; }
  /// After the soft threshold of `alpha`.
  double gradient(const Sums& sums) const {
    const double whole = static_cast<double>(sums.gradient) * gradient_unit_;
    return whole - std::clamp(whole, -params_.alpha, params_.alpha);
  }
  bool can_be_leaf(const Sums& sums) const { return sums.hessian > 0 && hessian(sums) >= params_.min_child_weight; }

  double weight(const Sums& sums) const {
    const double best = can_be_leaf(sums) ? -gradient(sums) / (hessian(sums) + params_.lambda) : 0;
    const double limit = params_.objective.max_delta_step;
    return limit > 0 ? std::clamp(best, -limit, limit) : best;
  }

  float score(const Sums& sums) const {
    if (params_.objective.max_delta_step == 0)
      return static_cast<float>(gradient(sums) * gradient(sums) / (hessian(sums) + params_.lambda));
    const double step = weight(sums);
    return static_cast<float>(-step * ((2 * gradient(sums)) + ((hessian(sums) + params_.lambda) * step)));
  }

  /// Of equal gains the first wins: by feature, with missing values right before left.
  Cut best_split(const Histogram& histogram, const Sums& total, const std::vector<std::int32_t>& features) const {
    Cut best;
    if (!can_be_leaf(total)) return best;
    const float unsplit = score(total);
    const auto consider = [&](std::int32_t feature, std::int32_t bin, bool missing_left, const Sums& left) {
      if (!can_be_leaf(left) || !can_be_leaf(total - left)) return;
      if (const float gain = score(left) + score(total - left) - unsplit; gain > best.gain)
        best = {gain, feature, bin, missing_left, left};
    };
    for (const std::int32_t feature : features) {
      const Sums* bins = &histogram[slots_[feature]];
      const auto count = static_cast<std::int32_t>(slots_[feature + 1] - slots_[feature] - 1);
      Sums left;
      for (std::int32_t bin = 0; bin < count; ++bin)
        if (bins[bin] != Sums()) consider(feature, bin, false, left = left + bins[bin]);
      left = total;
      for (std::int32_t bin = count - 1; bin > 0 && bins[count] != Sums(); --bin)
        if (bins[bin] != Sums()) consider(feature, bin - 1, true, left = left - bins[bin]);
    }
    return best;
  }

  Node leaf(const Sums& sums) const {
    return {.value = static_cast<float>(weight(sums)) * static_cast<float>(params_.eta),
            .hessian = static_cast<float>(hessian(sums))};
  }

  /// Splits the node if that gains enough, and asks for the child with the smaller hessian.
  void settle(std::int32_t index, std::int32_t node, int depth, Histogram histogram) {
    Tree& tree = trees_[index];
    const Sums total = std::accumulate(histogram.begin(), histogram.begin() + slots_[1], Sums());
    const Cut split = best_split(histogram, total, features_[index]);
    tree[node] = leaf(total);
    if (split.gain <= std::max(params_.gamma, least_gain)) return;
    const auto left = static_cast<std::int32_t>(tree.size());
    tree[node] = {left,       split.feature,     split.bin, split.missing_left ? 1 : 0, tree[node].value,
                  split.gain, tree[node].hessian};
    tree.insert(tree.end(), {leaf(split.left), leaf(total - split.left)});
    const std::int32_t smaller = split.left.hessian <= (total - split.left).hessian ? 0 : 1;
    if (depth + 1 != params_.max_depth)
      waiting_.push_back({index, left + smaller, depth + 1, left + 1 - smaller, std::move(histogram)});
  }

  const Params& params_;
  std::vector<std::uint32_t> slots_;
  double gradient_unit_;
  double hessian_unit_;
  std::uint64_t seed_;
  std::vector<Tree> trees_;
  /// Those that each tree may split by.
  std::vector<std::vector<std::int32_t>> features_;
  std::vector<Request> waiting_;
  std::vector<std::byte> scratch_;
};

}  // namespace

std::vector<Tree> grow(const Forest& forest, const Sites& sites, const Params& params, std::uint64_t seed) {
  return Grower(forest, params, seed).grow(sites);
}

}  // namespace muster::boosting
