#pragma once

#include <memory>
#include <span>
#include <stdexcept>
#include <variant>

#include "row_math.hpp"

namespace muster::boosting {

/// By feature and then by row, with NaN where a value is missing.
using Features = std::vector<std::vector<float>>;

/// One split's values as bin numbers, a byte each where they fit, by feature and then by row.
struct BinnedTable {
  std::size_t rows = 0;
  std::vector<std::uint32_t> slots;
  std::variant<std::vector<std::uint8_t>, std::vector<std::uint16_t>> bins;

  std::size_t width() const { return slots.size() - 1; }
};
BinnedTable bin_values(const Features& features, const Edges& edges, int threads);

struct RowsSetup {
  BinnedTable table;
  std::vector<float> labels;
  /// One for each row.
  std::vector<float> weights;
  LossTerms loss;
  /// Only rows that are trained on have slopes and histograms.
  bool trained = false;
  int threads = 1;
};

/// One split's rows on a CPU or a GPU, with their margins under the trees so far. Every implementation gives the same
/// bits. The caller has checked that the trees fit the bins. One thread calls it.
class BinnedRows {
 public:
  virtual ~BinnedRows() = default;

  /// Sets all margins to these, one for each output.
  virtual void start_from(std::span<const float> base) = 0;
  /// Adds a round's trees to the margins.
  virtual void add(std::span<const Tree> round) = 0;

  /// Works out the predictions from the margins. The next three go by those.
  virtual void predict() = 0;
  /// By output and then by row, until the next call of any method.
  virtual std::span<const float> predictions() = 0;
  virtual double sum_of(RowMetric metric) = 0;
  /// Works out the slopes, or takes those that are `given`. Returns the largest magnitudes.
  virtual Slope find_slopes(std::span<const Slope> given) = 0;

  /// Rounds the slopes for the histograms that follow. Unless `kept` is empty, those that have 0 there become 0.
  virtual void fix_slopes(Scales scales, std::span<const std::uint8_t> kept) = 0;
  /// Fills `out` with the histogram of each of these nodes of the round's growing trees.
  virtual void find_histograms(std::span<const Tree> growing, std::span<const NodeOfTree> nodes,
                               std::span<Sums> out) = 0;
};

std::unique_ptr<BinnedRows> rows_on_cpu(RowsSetup setup);

/// What the CUDA module throws. Its message says nothing of the data but its size.
class DeviceError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// What that module exports, under this name.
struct GpuModule {
  /// Why that GPU cannot be used, or null if it can.
  const char* (*obstacle)(int device);
  std::unique_ptr<BinnedRows> (*open)(int device, const RowsSetup& setup);
};
inline constexpr const char* gpu_module_symbol = "muster_gpu_module";

}  // namespace muster::boosting
