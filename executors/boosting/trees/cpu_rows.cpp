#include <array>
#include <mutex>
#include <numeric>

#include "cpu_bins.hpp"
#include "routing.hpp"
#include "threads.hpp"

// The loader picks the build that suits the processor. Both give the same bits. Under TSan, the function that picks
// would run before the sanitizer has started, and crash.
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#define MUSTER_VECTORIZED [[gnu::target_clones("avx2", "default")]]
#else
#define MUSTER_VECTORIZED
#endif

namespace muster::boosting {
namespace {

using Stretch = Routing::Stretch;

// Each of these has a loop for each kind, so that the loop is free of branches. They take the arrays by value, so that
// the compiler sees that no store changes them.

template <Loss kind>
MUSTER_ANY_DEVICE void predict_as(const RowArrays& arrays, Stretch rows) {
  for (std::size_t row = rows.first; row < rows.first + rows.count; ++row) predict_row(kind, arrays, row);
}

MUSTER_VECTORIZED void predict_stretch(RowArrays arrays, Stretch rows) {
  switch (arrays.loss.kind) {
    case Loss::squared_error: return predict_as<Loss::squared_error>(arrays, rows);
    case Loss::logistic: return predict_as<Loss::logistic>(arrays, rows);
    case Loss::softmax: return predict_as<Loss::softmax>(arrays, rows);
    default: return predict_as<Loss::poisson>(arrays, rows);
  }
}

template <Loss kind>
MUSTER_ANY_DEVICE void slopes_as(const RowArrays& arrays, std::size_t output, Stretch rows) {
  for (std::size_t row = rows.first; row < rows.first + rows.count; ++row) {
    const Slope slope = slope_of(kind, arrays, output, row);
    arrays.slopes[(output * arrays.rows) + row].gradient = slope.gradient;
    arrays.slopes[(output * arrays.rows) + row].hessian = slope.hessian;
  }
}

MUSTER_VECTORIZED void slopes_of_stretch(RowArrays arrays, std::size_t output, Stretch rows) {
  switch (arrays.loss.kind) {
    case Loss::logistic: return slopes_as<Loss::logistic>(arrays, output, rows);
    case Loss::softmax: return slopes_as<Loss::softmax>(arrays, output, rows);
    case Loss::poisson: return slopes_as<Loss::poisson>(arrays, output, rows);
    default: return slopes_as<Loss::squared_error>(arrays, output, rows);
  }
}

MUSTER_VECTORIZED Slope largest_of(std::span<const Slope> slopes) {
  std::uint32_t gradient = 0;
  std::uint32_t hessian = 0;
  for (const Slope& slope : slopes) {
    gradient = larger(magnitude_bits(slope.gradient), gradient);
    hessian = larger(magnitude_bits(slope.hessian), hessian);
  }
  return {std::bit_cast<float>(gradient), std::bit_cast<float>(hessian)};
}

MUSTER_VECTORIZED void fix_stretch(RowArrays arrays, Scales scales, Stretch places) {
  for (std::size_t at = places.first; at < places.first + places.count; ++at) {
    arrays.fixed[at].gradient = in_fixed_point(arrays.slopes[at].gradient, scales.gradient);
    arrays.fixed[at].hessian = in_fixed_point(arrays.slopes[at].hessian, scales.hessian);
  }
}

MUSTER_VECTORIZED double partial_sum_of(RowArrays arrays, RowMetric metric, Stretch rows) {
  std::array<double, rows_in_a_partial_sum> losses;
  if (metric == RowMetric::logloss)
    for (std::size_t i = 0; i < rows.count; ++i) losses[i] = loss_of(RowMetric::logloss, arrays, rows.first + i);
  else
    for (std::size_t i = 0; i < rows.count; ++i) losses[i] = loss_of(metric, arrays, rows.first + i);
  return std::accumulate(losses.begin(), losses.begin() + rows.count, 0.0);
}

class CpuRows final : public BinnedRows {
 public:
  explicit CpuRows(RowsSetup setup)
      : labels_(std::move(setup.labels)),
        weights_(std::move(setup.weights)),
        threads_(threads_for(labels_.size(), setup.threads)),
        bins_(std::move(setup.table), setup.trained),
        margins_(labels_.size() * setup.loss.outputs),
        predictions_(margins_.size()),
        slopes_(setup.trained ? margins_.size() : 0),
        fixed_(slopes_.size()),
        order_(margins_.size()),
        spare_(labels_.size()),
        routings_(setup.loss.outputs),
        arrays_{setup.loss,      labels_.size(),      labels_.data(), weights_.data(),
                margins_.data(), predictions_.data(), slopes_.data(), fixed_.data()} {}

  void start_from(std::span<const float> base) override {
    for (std::size_t output = 0; output < base.size(); ++output)
      std::ranges::fill(of_output(margins_, output), base[output]);
  }

  void add(std::span<const Tree> round) override {
    for (std::size_t output = 0; output < round.size(); ++output) {
      const Tree& tree = round[output];
      follow(output, tree);
      float* margins = of_output(margins_, output).data();
      share_out(tree.size(), threads_, [&](std::size_t node) {
        if (tree[node].left >= 0) return;
        for (const float value = tree[node].value; const std::uint32_t row : rows_at(output, node))
          margins[row] += value;
      });
      routings_[output].clear();
    }
  }

  void predict() override {
    in_stretches(arrays_.rows, [this](Stretch rows) { predict_stretch(arrays_, rows); });
  }

  std::span<const float> predictions() override { return predictions_; }

  double sum_of(RowMetric metric) override {
    std::vector<double> sums((arrays_.rows + rows_in_a_partial_sum - 1) / rows_in_a_partial_sum);
    in_stretches(arrays_.rows, [&](Stretch rows) {
      for (std::size_t first = rows.first; first < rows.first + rows.count; first += rows_in_a_partial_sum)
        sums[first / rows_in_a_partial_sum] =
            partial_sum_of(arrays_, metric, {first, std::min(rows_in_a_partial_sum, arrays_.rows - first)});
    });
    return std::accumulate(sums.begin(), sums.end(), 0.0);
  }

  Slope find_slopes(std::span<const Slope> given) override {
    if (!given.empty()) {
      std::ranges::copy(given, slopes_.begin());
      return largest_of(given);
    }
    std::mutex mutex;
    std::vector<Slope> largest;
    for (std::size_t output = 0; output < routings_.size(); ++output) {
      in_stretches(arrays_.rows, [&](Stretch rows) {
        slopes_of_stretch(arrays_, output, rows);
        const Slope own = largest_of(of_output(slopes_, output).subspan(rows.first, rows.count));
        const std::scoped_lock lock(mutex);
        largest.push_back(own);
      });
    }
    return largest_of(largest);
  }

  void fix_slopes(Scales scales, std::span<const std::uint8_t> kept) override {
    in_stretches(fixed_.size(), [&](Stretch places) { fix_stretch(arrays_, scales, places); });
    for (std::size_t at = 0; at < kept.size(); ++at) fixed_[at] = kept[at] != 0 ? fixed_[at] : FixedSlope();
  }

  void find_histograms(std::span<const Tree> growing, std::span<const NodeOfTree> nodes, std::span<Sums> out) override {
    for (std::size_t output = 0; output < growing.size(); ++output) follow(output, growing[output]);
    std::ranges::fill(out, Sums());
    /// One thread's part of a node.
    struct Share {
      std::size_t place;
      std::span<const std::uint32_t> rows;
      bool in_a_run;
      bool is_whole;
    };
    std::size_t total = 0;
    for (const auto [tree, node] : nodes) total += rows_at(tree, node).size();
    const std::size_t most = std::max(least_rows_per_thread, (total / threads_) + 1);
    std::vector<Share> shares;
    for (std::size_t place = 0; place < nodes.size(); ++place) {
      const auto rows = rows_at(nodes[place].tree, nodes[place].node);
      for (std::size_t first = 0; first < rows.size(); first += most)
        shares.push_back({place, rows.subspan(first, std::min(most, rows.size() - first)),
                          growing[nodes[place].tree].size() == 1, rows.size() <= most});
    }
    const std::size_t size = bins_.histogram_size();
    std::mutex mutex;
    share_out(shares.size(), threads_, [&](std::size_t index) {
      const auto [place, rows, in_a_run, is_whole] = shares[index];
      const std::span whole = out.subspan(place * size, size);
      std::vector<Sums> part(is_whole ? 0 : size);
      bins_.add_histogram(rows, in_a_run, of_output(fixed_, nodes[place].tree).data(),
                          is_whole ? whole.data() : part.data());
      const std::scoped_lock lock(mutex);
      std::ranges::transform(part, whole, whole.begin(), std::plus());
    });
  }

 private:
  template <class Value, class Allocator>
  std::span<Value> of_output(std::vector<Value, Allocator>& all, std::size_t output) const {
    return std::span(all).subspan(output * arrays_.rows, arrays_.rows);
  }

  std::span<const std::uint32_t> rows_at(std::size_t output, std::size_t node) {
    const auto [first, count] = routings_.at(output).rows_at(node);
    return of_output(order_, output).subspan(first, count);
  }

  /// Each but the last stretch is whole partial sums, and stays in the cache.
  template <class Work>
  void in_stretches(std::size_t count, const Work& work) const {
    constexpr std::size_t size = 32 * rows_in_a_partial_sum;
    share_out((count + size - 1) / size, threads_,
              [&](std::size_t index) { work(Stretch{index * size, std::min(size, count - (index * size))}); });
  }

  void follow(std::size_t output, const Tree& tree) {
    const std::span order = of_output(order_, output);
    const auto part = [&](std::span<Routing::Parting> level) {
      share_out(level.size(), threads_, [&](std::size_t index) {
        auto& [node, rows, left] = level[index];
        left = bins_.partition(node, order.subspan(rows.first, rows.count), std::span(spare_).subspan(rows.first));
      });
    };
    routings_[output].follow(tree, arrays_.rows, [&] { std::iota(order.begin(), order.end(), 0); }, part);
  }

  const std::vector<float> labels_;
  const std::vector<float> weights_;
  const std::size_t threads_;
  const CpuBins bins_;
  std::vector<float> margins_;
  std::vector<float> predictions_;
  std::vector<Slope> slopes_;
  LargeArray<FixedSlope> fixed_;
  /// For each output, all rows in the order of its Routing.
  std::vector<std::uint32_t> order_;
  std::vector<std::uint32_t> spare_;
  std::vector<Routing> routings_;
  const RowArrays arrays_;
};

}  // namespace

std::unique_ptr<BinnedRows> rows_on_cpu(RowsSetup setup) { return std::make_unique<CpuRows>(std::move(setup)); }

}  // namespace muster::boosting
