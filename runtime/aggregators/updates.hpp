#pragma once

#include <functional>
#include <variant>

#include <muster/plugin.hpp>

#include "kernels.hpp"

namespace muster::aggregators {

/// A weighted sum of updates. One that it does not list cannot spoil it, even with a NaN.
using Blend = std::vector<std::pair<std::size_t, double>>;
Blend mean_of(std::span<const std::size_t> rows);

/// Some coordinates of one tensor, in all updates.
class Slab {
 public:
  Slab(const Tensor& tensor, std::size_t first, std::variant<Block<float>, Block<double>> block)
      : tensor(tensor), first(first), block_(block) {}

  std::size_t size() const;
  void blend(const Blend& blend, std::span<double> out) const;
  void reduce(const Statistic& statistic, std::span<double> out) const;
  void mean_of_finite(std::span<double> out) const;
  void add_distances(std::span<double> sums) const;
  /// Adds each update's squared distance from `point` to its sum.
  void add_distances_from(std::span<const double> point, std::span<double> sums) const;

  /// The model's.
  const Tensor& tensor;
  std::size_t first;

 private:
  std::variant<Block<float>, Block<double>> block_;
};

/// A round's results as differences from the model, with all floating tensors as one vector. Nothing is held: each
/// pass reads the results again, slab by slab and on all cores, and its outcome does not depend on their number.
class Updates {
 public:
  Updates(const Payload& model, const std::vector<Result>& results, Context& context);

  const Payload& model() const { return model_; }
  std::size_t count() const { return stages_.empty() ? results_.size() : stages_.back().size(); }
  /// From here on, the updates are these blends of the present ones.
  void become(std::vector<Blend> blends) { stages_.push_back(std::move(blends)); }

  /// One pass. `visit` gets room for the slab's values, and adds to `sums` numbers, whose totals this returns.
  using Visit = std::function<void(const Slab& slab, std::span<double> room, std::span<double> sums)>;
  std::vector<double> sum(std::size_t sums, const Visit& visit);
  std::vector<double> norms();
  /// Squared, as [count, count]. What is not finite is infinite.
  std::vector<double> distances();

  /// The last pass: the model plus the update that `fill` gives, with the median of each integer tensor.
  Payload apply(const std::function<void(const Slab& slab, std::span<double> update)>& fill);
  /// Of the results themselves, once there has been a pass.
  const std::vector<double>& original_norms() const { return original_norms_; }

 private:
  /// One of the model's tensors, and each site's, which is null where it is withheld.
  struct Sent {
    const Tensor* base;
    std::vector<const Tensor*> tensors;
  };
  struct Piece {
    const Sent* sent;
    std::size_t first;
    std::size_t count;
  };
  template <class T>
  class Loader;

  const Payload& model_;
  const std::vector<Result>& results_;
  std::vector<Sent> sent_;
  std::vector<Piece> pieces_;
  std::vector<std::vector<Blend>> stages_;
  std::vector<double> original_norms_;
};

}  // namespace muster::aggregators
