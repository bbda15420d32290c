#pragma once

// Rows that stay in a GPU's memory. All that it needs of CUDA is its `Device`, which tests replace with the host:
//
//   void select();                                        makes it the calling thread's device
//   std::size_t free_bytes();
//   std::shared_ptr<void> allocate(std::size_t bytes);
//   void copy(void* to, const void* from, std::size_t);   either way, after all that has been launched
//   void for_each(std::size_t count, Kernel);             the two kinds of gpu_kernels.hpp
//   void for_blocks(std::size_t count, Kernel);

#include <algorithm>
#include <array>
#include <numeric>
#include <string>

#include "binned_rows.hpp"
#include "gpu_kernels.hpp"
#include "routing.hpp"

namespace muster::boosting::gpu {

/// Values in a device's memory. Its room only grows.
template <class Value, class Device>
class Array {
 public:
  explicit Array(Device& device) : device_(device) {}

  Value* data() const { return static_cast<Value*>(memory_.get()); }
  /// What it held may be lost.
  Value* reserve(std::size_t count) {
    if (count > room_) {
      memory_.reset();
      room_ = 0;
      memory_ = device_.allocate(count * sizeof(Value));
      room_ = count;
    }
    return data();
  }
  Value* upload(std::span<const Value> values) {
    device_.copy(reserve(values.size()), values.data(), values.size_bytes());
    return data();
  }
  void download(std::span<Value> values) const { device_.copy(values.data(), data(), values.size_bytes()); }

 private:
  Device& device_;
  std::shared_ptr<void> memory_;
  std::size_t room_ = 0;
};

template <class Bin, class Device>
class GpuRows final : public BinnedRows {
 public:
  GpuRows(Device device, const RowsSetup& setup)
      : device_(device), slots_(setup.table.slots), routings_(setup.loss.outputs) {
    device_.select();
    require_room(setup);
    const std::size_t rows = setup.table.rows;
    const std::size_t all = rows * setup.loss.outputs;
    const std::size_t trained = setup.trained ? all : 0;
    arrays_ = {setup.loss,
               rows,
               labels_.upload(setup.labels),
               weights_.upload(setup.weights),
               margins_.reserve(all),
               predictions_.reserve(all),
               slopes_.reserve(trained),
               fixed_.reserve(trained)};
    order_.reserve(trained);
    parted_.reserve(setup.trained ? rows : 0);
    bins_ = {by_row_.reserve(rows * setup.table.width()), device_slots_.upload(slots_), setup.table.width()};
    Array<Bin, Device> column(device_);
    const std::span by_feature(std::get<std::vector<Bin>>(setup.table.bins));
    for (std::size_t feature = 0; feature < bins_.width; ++feature)
      device_.for_each(rows, StoreColumn<Bin>{bins_, column.upload(by_feature.subspan(feature * rows, rows)), feature});
    group_features();
  }

  void start_from(std::span<const float> base) override {
    device_.select();
    for (std::size_t output = 0; output < base.size(); ++output)
      device_.for_each(arrays_.rows, Fill<float>{arrays_.margins + (output * arrays_.rows), base[output]});
  }

  void add(std::span<const Tree> round) override {
    device_.select();
    for (std::size_t output = 0; output < round.size(); ++output) {
      device_.for_each(arrays_.rows,
                       AddTree<Bin>{bins_, tree_.upload(round[output]), arrays_.margins + (output * arrays_.rows)});
      routings_[output].clear();
    }
  }

  void predict() override {
    device_.select();
    device_.for_each(arrays_.rows, Predict{arrays_});
  }

  std::span<const float> predictions() override {
    device_.select();
    fetched_.resize(arrays_.rows * arrays_.loss.outputs);
    predictions_.download(fetched_);
    return fetched_;
  }

  double sum_of(RowMetric metric) override {
    device_.select();
    std::vector<double> sums(blocks_for(arrays_.rows, rows_in_a_partial_sum));
    device_.for_blocks(sums.size(), SumLosses{arrays_, metric, partial_sums_.reserve(sums.size())});
    partial_sums_.download(sums);
    return std::accumulate(sums.begin(), sums.end(), 0.0);
  }

  Slope find_slopes(std::span<const Slope> given) override {
    device_.select();
    slopes_.upload(given);
    std::array<std::uint32_t, 2> bits{};
    device_.for_blocks(blocks_for(arrays_.rows * arrays_.loss.outputs, FindSlopes::in_block),
                       FindSlopes{arrays_, !given.empty(), largest_.upload(bits)});
    largest_.download(bits);
    return {std::bit_cast<float>(bits[0]), std::bit_cast<float>(bits[1])};
  }

  void fix_slopes(Scales scales, std::span<const std::uint8_t> kept) override {
    device_.select();
    device_.for_each(arrays_.rows * arrays_.loss.outputs,
                     FixSlopes{arrays_, scales, kept.empty() ? nullptr : kept_.upload(kept)});
  }

  void find_histograms(std::span<const Tree> growing, std::span<const NodeOfTree> nodes, std::span<Sums> out) override {
    device_.select();
    for (std::size_t output = 0; output < growing.size(); ++output) follow(output, growing[output]);
    std::vector<Tile> tiles;
    for (std::uint32_t place = 0; const auto [tree, node] : nodes) {
      const auto [first, count] = routings_.at(tree).rows_at(node);
      add_tiles(tiles, {(tree * arrays_.rows) + first, count}, AddHistograms<Bin>::in_tile, place++);
    }
    auto* words = reinterpret_cast<LongWord*>(histograms_.reserve(out.size()));
    device_.for_each(2 * out.size(), Fill<LongWord>{words, 0});
    device_.for_blocks(tiles.size() * group_count_,
                       AddHistograms<Bin>{bins_, tiles_.upload(tiles), groups_.data(), group_count_, order_.data(),
                                          arrays_.fixed, arrays_.rows, words});
    histograms_.download(out);
  }

 private:
  static std::size_t blocks_for(std::size_t count, std::size_t each) { return (count + each - 1) / each; }

  static void add_tiles(std::vector<Tile>& tiles, Routing::Stretch rows, std::size_t most, std::uint32_t node) {
    for (std::size_t done = 0; done < rows.count; done += most)
      tiles.push_back({rows.first + done, static_cast<std::uint32_t>(std::min(most, rows.count - done)), node});
  }

  void require_room(const RowsSetup& setup) {
    const std::size_t of_output = (2 * sizeof(float)) + (setup.trained ? sizeof(Slope) + sizeof(FixedSlope) + 5 : 0);
    const std::size_t of_row = ((setup.table.width() + 1) * sizeof(Bin)) + 12 + (setup.loss.outputs * of_output);
    // The rest is for histograms and for the lists that each launch gets.
    const std::size_t needed = (setup.table.rows * of_row) + (std::size_t{32} << 20U) + (slots_.back() * sizeof(Sums));
    if (const std::size_t free = device_.free_bytes(); needed > free)
      throw DeviceError("boosting needs " + std::to_string((needed / 1'000'000) + 1) + " MB of the GPU's memory, and " +
                        std::to_string(free / 1'000'000) +
                        " MB are free; free some, or set \"device: cpu\" in site.yml, which grows the same trees");
  }

  void group_features() {
    std::vector<FeatureGroup> groups;
    for (std::uint32_t feature = 0; feature < bins_.width; ++feature) {
      if (groups.empty() || slots_[feature + 1] - slots_[groups.back().first] > FeatureGroup::most_slots)
        groups.push_back({feature, 0});
      ++groups.back().count;
    }
    groups_.upload(groups);
    group_count_ = groups.size();
  }

  void follow(std::size_t output, const Tree& tree) {
    std::uint32_t* order = order_.data() + (output * arrays_.rows);
    const auto part = [&](std::span<Routing::Parting> level) {
      std::vector<Parting> partings;
      std::vector<Tile> tiles;
      for (const Routing::Parting& one : level) {
        add_tiles(tiles, one.rows, PartRows<Bin>::in_tile, static_cast<std::uint32_t>(partings.size()));
        partings.push_back({one.node, one.rows.first, one.rows.count, 0, 0});
      }
      device_.for_blocks(tiles.size(),
                         PartRows<Bin>{bins_, tiles_.upload(tiles), partings_.upload(partings), order, parted_.data()});
      device_.for_blocks(tiles.size(), CopyTiles{tiles_.data(), parted_.data(), order});
      partings_.download(partings);
      for (std::size_t i = 0; i < level.size(); ++i) level[i].left = partings[i].left;
    };
    routings_[output].follow(tree, arrays_.rows, [&] { device_.for_each(arrays_.rows, ListRows{order}); }, part);
  }

  Device device_;
  const std::vector<std::uint32_t> slots_;
  std::vector<Routing> routings_;
  std::vector<float> fetched_;
  RowArrays arrays_;
  Bins<Bin> bins_{};
  std::size_t group_count_ = 0;

  Array<Bin, Device> by_row_{device_};
  Array<std::uint32_t, Device> device_slots_{device_};
  Array<FeatureGroup, Device> groups_{device_};
  Array<float, Device> labels_{device_};
  Array<float, Device> weights_{device_};
  Array<float, Device> margins_{device_};
  Array<float, Device> predictions_{device_};
  Array<Slope, Device> slopes_{device_};
  Array<FixedSlope, Device> fixed_{device_};
  Array<std::uint32_t, Device> order_{device_};
  Array<std::uint32_t, Device> parted_{device_};
  // Each of these serves one launch at a time.
  Array<Node, Device> tree_{device_};
  Array<Tile, Device> tiles_{device_};
  Array<Parting, Device> partings_{device_};
  Array<std::uint8_t, Device> kept_{device_};
  Array<std::uint32_t, Device> largest_{device_};
  Array<double, Device> partial_sums_{device_};
  Array<Sums, Device> histograms_{device_};
};

template <class Device>
std::unique_ptr<BinnedRows> rows_on(Device device, const RowsSetup& setup) {
  if (std::holds_alternative<std::vector<std::uint8_t>>(setup.table.bins))
    return std::make_unique<GpuRows<std::uint8_t, Device>>(device, setup);
  return std::make_unique<GpuRows<std::uint16_t, Device>>(device, setup);
}

}  // namespace muster::boosting::gpu
