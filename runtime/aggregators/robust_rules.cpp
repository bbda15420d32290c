#include <numeric>

#include <fmt/format.h>

#include "robust_rule.hpp"

namespace muster::aggregators {
namespace {

using Notes = std::vector<Metadata>;

Payload by_coordinate(Updates& updates, std::size_t kept, bool around_median) {
  const Statistic statistic(updates.count(), kept, around_median);
  return updates.apply([&](const Slab& slab, std::span<double> update) { slab.reduce(statistic, update); });
}

Payload blended(Updates& updates, const Blend& blend) {
  return updates.apply([&](const Slab& slab, std::span<double> update) { slab.blend(blend, update); });
}

class AverageNan final : public RobustRule {
 public:
  explicit AverageNan(Options& options) : RobustRule(options, {1, 1, false}) {}
  Payload combine(Updates& updates, Notes& /*notes*/, Context& /*context*/) const override {
    return updates.apply(&Slab::mean_of_finite);
  }
};

class Median final : public RobustRule {
 public:
  explicit Median(Options& options) : RobustRule(options, {2, 1, false}) {}
  Payload combine(Updates& updates, Notes& /*notes*/, Context& /*context*/) const override {
    return by_coordinate(updates, 1, false);
  }
};

class AveragedMedian final : public RobustRule {
 public:
  explicit AveragedMedian(Options& options) : RobustRule(options, {2, 1}) {}
  Payload combine(Updates& updates, Notes& /*notes*/, Context& /*context*/) const override {
    return by_coordinate(updates, updates.count() - f(), true);
  }
};

class TrimmedMean final : public RobustRule {
 public:
  explicit TrimmedMean(Options& options) : RobustRule(options, {2, 1}) {}
  Payload combine(Updates& updates, Notes& /*notes*/, Context& /*context*/) const override {
    return by_coordinate(updates, updates.count() - (2 * f()), false);
  }
};

/// Krum's scores: the sum of each update's squared distances to its n - f - 2 nearest others.
class Scores {
 public:
  Scores(Updates& updates, std::size_t f, Notes& notes)
      : n_(updates.count()), distances_(updates.distances()), notes_(notes) {
    for (std::size_t i = 0; i < n_; ++i) {
      auto& nearest = neighbours_.emplace_back(ranking(std::span(distances_).subspan(i * n_, n_)));
      std::erase(nearest, i);
      nearest.resize(n_ - f - 2);
      notes[i] = {{"score", score(i)}, {"selected", false}};
      remaining_.push_back(i);
    }
  }

  /// The mean of the remaining updates with the lowest scores.
  Blend select(std::size_t count) {
    std::vector<double> scores;
    scores.reserve(remaining_.size());
    for (const std::size_t i : remaining_) scores.push_back(score(i));
    std::vector<std::size_t> chosen = ranking(scores);
    chosen.resize(count);
    for (std::size_t& i : chosen) notes_[i = remaining_[i]]["selected"] = true;
    return mean_of(chosen);
  }

  /// Those that had it as a neighbour get no new one.
  void remove(std::size_t update) {
    std::erase(remaining_, update);
    for (auto& nearest : neighbours_) std::erase(nearest, update);
  }

 private:
  double score(std::size_t i) const {
    double sum = 0;
    for (const std::size_t j : neighbours_[i]) sum += distances_[(i * n_) + j];
    return sum;
  }

  std::size_t n_;
  std::vector<double> distances_;
  Notes& notes_;
  std::vector<std::vector<std::size_t>> neighbours_;
  std::vector<std::size_t> remaining_;
};

template <bool multi>
class Krum final : public RobustRule {
 public:
  explicit Krum(Options& options) : RobustRule(options, {2, 3}) {}
  Payload combine(Updates& updates, Notes& notes, Context& /*context*/) const override {
    return blended(updates, Scores(updates, f(), notes).select(multi ? updates.count() - f() - 2 : 1));
  }
};

class Bulyan final : public RobustRule {
 public:
  explicit Bulyan(Options& options) : RobustRule(options, {4, 3}) {}
  Payload combine(Updates& updates, Notes& notes, Context& /*context*/) const override {
    const std::size_t n = updates.count();
    Scores scores(updates, f(), notes);
    std::vector<Blend> means;
    while (means.size() < n - (2 * f()) - 2) {
      means.push_back(scores.select(n - f() - 2 - means.size()));
      scores.remove(means.back().front().first);
    }
    updates.become(std::move(means));
    return by_coordinate(updates, updates.count() - (2 * f()), true);
  }
};

class GeometricMedian final : public RobustRule {
 public:
  explicit GeometricMedian(Options& options)
      : RobustRule(options, {2, 1, false}),
        iterations_(options.get("iterations", 8, "Weiszfeld's steps, each of which reads all results",
                                {.min = 1, .max = 1000})),
        least_distance_(options.get("nu", 1e-6, "the least distance that an update is weighed by", above(0))) {}

  Payload combine(Updates& updates, Notes& /*notes*/, Context& /*context*/) const override {
    clip(updates);
    const Statistic median(updates.count(), 1, false);
    // The point is a blend of the updates, so each pass works it out again rather than holding it.
    Blend point;
    for (int iteration = 0; iteration < iterations_; ++iteration) {
      const auto squares =
          updates.sum(updates.count(), [&](const Slab& slab, std::span<double> room, std::span<double> sums) {
            point.empty() ? slab.reduce(median, room) : slab.blend(point, room);
            slab.add_distances_from(room, sums);
          });
      point.clear();
      double total = 0;
      for (const double square : squares)
        total += point.emplace_back(point.size(), 1 / std::max(least_distance_, std::sqrt(square))).second;
      for (auto& [row, weight] : point) weight /= total;
    }
    return blended(updates, point);
  }

 private:
  int iterations_;
  double least_distance_;
};

class CenteredClipping final : public RobustRule {
 public:
  explicit CenteredClipping(Options& options)
      : RobustRule(options, {2, 1, false}),
        radius_(options.get("tau", 1.0,
                            "how far from the last round's update a site's may pull; about an honest update's norm",
                            above(0))) {}

  Payload combine(Updates& updates, Notes& /*notes*/, Context& context) const override {
    clip(updates);
    const std::string key = fmt::format("centered clipping {}", context.task().controller);
    const Payload last = context.load_state(key).value_or(Payload());
    const auto centres = last.by_name();
    const auto read_centre = [&](const Slab& slab, std::span<double> out) {
      const auto found = centres.find(slab.tensor.name());
      found != centres.end() ? found->second->read(slab.first, out) : void(std::ranges::fill(out, 0));
    };
    const auto squares =
        updates.sum(updates.count(), [&](const Slab& slab, std::span<double> room, std::span<double> sums) {
          read_centre(slab, room);
          slab.add_distances_from(room, sums);
        });
    Blend pulls;
    double stays = 1;
    for (const double square : squares)
      stays -= pulls
                   .emplace_back(pulls.size(),
                                 std::min(1.0, radius_ / std::sqrt(square)) / static_cast<double>(squares.size()))
                   .second;

    Payload kept;
    for (const Tensor& tensor : updates.model().tensors)
      kept.tensors.push_back(
          Tensor::zeros(tensor.name(), tensor.dtype() == DType::f64 ? DType::f64 : DType::f32, tensor.shape()));
    Payload next = updates.apply([&](const Slab& slab, std::span<double> update) {
      std::vector<double> centre(update.size());
      read_centre(slab, centre);
      slab.blend(pulls, update);
      add_weighted<double>(update, centre, stays);
      kept.tensors[&slab.tensor - updates.model().tensors.data()].write(slab.first, update);
    });
    context.save_state(key, std::move(kept));
    return next;
  }

 private:
  double radius_;
};

}  // namespace

void add_robust_rules(Registry& registry) {
  registry.add<AverageNan>("average_nan", "For each coordinate, the unweighted mean of the finite values.");
  registry.add<Median>("median", "For each coordinate, the median.");
  registry.add<AveragedMedian>("averaged_median",
                               "For each coordinate, the mean of the n - f values nearest the median.");
  registry.add<TrimmedMean>("trimmed_mean", "For each coordinate, the mean without the f values at each end.");
  registry.add<Krum<false>>("krum", "The update that lies nearest its n - f - 2 neighbours.");
  registry.add<Krum<true>>("multi_krum", "The mean of the n - f - 2 updates that Krum scores best.");
  registry.add<Bulyan>("bulyan", "An averaged median over successive choices of Multi-Krum.");
  registry.add<GeometricMedian>("geometric_median", "The point with the least sum of distances to the updates.");
  registry.add<CenteredClipping>("centered_clipping",
                                 "The mean of the updates, each clipped around the last round's aggregate.");
}

}  // namespace muster::aggregators
