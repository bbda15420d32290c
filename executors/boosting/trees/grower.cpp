#include "grower.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "threads.hpp"

namespace muster::boosting {
namespace {

using Histogram = std::vector<Sums>;

/// A level whose histograms are larger is asked for in parts, the deepest first, which bounds the server's memory.
constexpr std::size_t max_result_bytes = std::size_t{16} << 20U;
constexpr double least_gain = 1e-6;
constexpr std::size_t least_slots_for_threads = 8192;

struct Cut {
  /// In float32, as XGBoost's is, so that the same splits tie.
  float gain = 0;
  std::int32_t feature = 0;
  std::int32_t bin = 0;
  bool missing_left = false;
  Sums left;
};

/// What a node's histogram says.
struct Verdict {
  Sums total;
  Cut split;
  /// Kept only if the node's children may be split too.
  Histogram histogram;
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
  explicit Grower(const Growth& growth)
      : rules_(growth.rules),
        slots_(growth.slots),
        gradient_unit_(1 / growth.scales.gradient),
        hessian_unit_(1 / growth.scales.hessian),
        trees_(growth.outputs, Tree(1)) {
    std::mt19937_64 random(growth.seed);
    for (std::int32_t tree = 0; tree < std::ssize(trees_); ++tree) {
      std::vector<std::int32_t>& chosen = features_.emplace_back(slots_.size() - 1);
      std::iota(chosen.begin(), chosen.end(), 0);
      std::ranges::shuffle(chosen, random);
      chosen.resize(
          std::max<std::size_t>(static_cast<std::size_t>(rules_.colsample * static_cast<double>(chosen.size())), 1));
      std::ranges::sort(chosen);
      waiting_.push_back({tree, 0});
    }
  }

  std::vector<Tree> grow(const AskHistograms& ask) {
    const std::size_t at_once = std::max<std::size_t>(max_result_bytes / sizeof(Sums) / slots_.back(), 1);
    Histogram sums;
    while (!waiting_.empty()) {
      const auto first = waiting_.end() - static_cast<std::ptrdiff_t>(std::min(at_once, waiting_.size()));
      std::vector<Request> requests(std::make_move_iterator(first), std::make_move_iterator(waiting_.end()));
      waiting_.erase(first, waiting_.end());
      std::vector<NodeOfTree> nodes;
      nodes.reserve(requests.size());
      for (const Request& request : requests) nodes.push_back({request.tree, request.node});
      sums.assign(requests.size() * slots_.back(), Sums());
      ask(trees_, nodes, sums);
      // Each node that was asked for, and then its sibling. A root has none.
      std::vector<Verdict> verdicts(2 * requests.size());
      const auto own = [&](std::size_t i) { return std::span(sums).subspan(i * slots_.back(), slots_.back()); };
      share_out(verdicts.size(), sums.size() < least_slots_for_threads ? 1 : usable_cores(), [&](std::size_t place) {
        Request& request = requests[place / 2];
        if (place % 2 == 1)
          std::ranges::transform(request.parent, own(place / 2), request.parent.begin(), std::minus());
        verdicts[place] = judge(request.tree, request.depth, place % 2 == 0 ? own(place / 2) : request.parent);
      });
      for (std::size_t i = 0; i < requests.size(); ++i) {
        const auto& [tree, node, depth, sibling, parent] = requests[i];
        settle(tree, node, depth, std::move(verdicts[2 * i]));
        if (!parent.empty()) settle(tree, sibling, depth, std::move(verdicts[(2 * i) + 1]));
      }
    }
    return trees_;
  }

 private:
  double hessian(const Sums& sums) const { return static_cast<double>(sums.hessian) * hessian_unit_; }
  /// After the soft threshold of `alpha`.
  double gradient(const Sums& sums) const {
    const double whole = static_cast<double>(sums.gradient) * gradient_unit_;
    return whole - std::clamp(whole, -rules_.alpha, rules_.alpha);
  }
  bool can_be_leaf(const Sums& sums) const { return sums.hessian > 0 && hessian(sums) >= rules_.min_child_weight; }

  double weight(const Sums& sums) const {
    const double best = can_be_leaf(sums) ? -gradient(sums) / (hessian(sums) + rules_.lambda) : 0;
    const double limit = rules_.max_delta_step;
    return limit > 0 ? std::clamp(best, -limit, limit) : best;
  }

  float score(const Sums& sums) const {
    if (rules_.max_delta_step == 0)
      return static_cast<float>(gradient(sums) * gradient(sums) / (hessian(sums) + rules_.lambda));
    const double step = weight(sums);
    return static_cast<float>(-step * ((2 * gradient(sums)) + ((hessian(sums) + rules_.lambda) * step)));
  }

  /// Whether two children's scores surely add up to less than `sum`. This rules most splits out with no division. It
  /// leaves out `alpha` and `max_delta_step`, which only lower a score, and has a margin for the rounding of floats.
  bool cannot_reach(double sum, const Sums& left, const Sums& right) const {
    const auto square = [this](const Sums& sums) {
      const double whole = static_cast<double>(sums.gradient) * gradient_unit_;
      return whole * whole;
    };
    const double below_left = hessian(left) + rules_.lambda;
    const double below_right = hessian(right) + rules_.lambda;
    return (square(left) * below_right) + (square(right) * below_left) < (1 - 1e-5) * sum * below_left * below_right;
  }

  /// Of equal gains the first wins: by feature, with missing values right before left.
  Cut best_split(std::span<const Sums> histogram, const Sums& total, const std::vector<std::int32_t>& features) const {
    Cut best;
    if (!can_be_leaf(total)) return best;
    const float unsplit = score(total);
    const auto consider = [&](std::int32_t feature, std::int32_t bin, bool missing_left, const Sums& left) {
      if (cannot_reach(static_cast<double>(best.gain) + unsplit, left, total - left)) return;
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
    return {.value = static_cast<float>(weight(sums)) * static_cast<float>(rules_.eta),
            .hessian = static_cast<float>(hessian(sums))};
  }

  Verdict judge(std::int32_t tree, int depth, std::span<const Sums> histogram) const {
    if (histogram.empty()) return {};
    Verdict verdict{std::accumulate(histogram.begin(), histogram.begin() + slots_[1], Sums())};
    verdict.split = best_split(histogram, verdict.total, features_[tree]);
    if (depth + 1 != rules_.max_depth) verdict.histogram.assign(histogram.begin(), histogram.end());
    return verdict;
  }

  /// Splits the node if that gains enough, and asks for the child with the smaller hessian.
  void settle(std::int32_t index, std::int32_t node, int depth, Verdict verdict) {
    Tree& tree = trees_[index];
    auto& [total, split, histogram] = verdict;
    tree[node] = leaf(total);
    if (split.gain <= std::max(rules_.gamma, least_gain)) return;
    const auto left = static_cast<std::int32_t>(tree.size());
    tree[node] = {left,       split.feature,     split.bin, split.missing_left ? 1 : 0, tree[node].value,
                  split.gain, tree[node].hessian};
    tree.insert(tree.end(), {leaf(split.left), leaf(total - split.left)});
    const std::int32_t lighter = split.left.hessian <= (total - split.left).hessian ? 0 : 1;
    if (!histogram.empty())
      waiting_.push_back({index, left + lighter, depth + 1, left + 1 - lighter, std::move(histogram)});
  }

  const GrowthRules& rules_;
  const std::vector<std::uint32_t>& slots_;
  double gradient_unit_;
  double hessian_unit_;
  std::vector<Tree> trees_;
  /// Those that each tree may split by.
  std::vector<std::vector<std::int32_t>> features_;
  std::vector<Request> waiting_;
};

}  // namespace

Scales scales_for(Slope largest) {
  const auto scale = [](float value) { return value > 0 ? std::ldexp(1, 29 - std::ilogb(value)) : 1; };
  return {scale(largest.gradient), scale(largest.hessian)};
}

std::vector<Tree> grow(const Growth& growth, const AskHistograms& ask) { return Grower(growth).grow(ask); }

}  // namespace muster::boosting
