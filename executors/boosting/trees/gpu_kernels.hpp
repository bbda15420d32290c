#pragma once

// The GPU's kernels, as plain structs that the host compiles too, so that tests can run them with no GPU.
//
// One kind is called once for each index. The other is called for each thread of each block, in four phases, with the
// block's shared memory: all of a block's threads finish a phase before any begins the next. Within a phase, threads
// meet only through add_atomically and raise_atomically, on integers, so their order cannot change a sum.

#include "row_math.hpp"

namespace muster::boosting::gpu {

inline constexpr std::uint32_t threads_in_block = 256;
/// The 48 KiB that any GPU gives a block.
inline constexpr std::uint32_t most_shared_words = 12288;

struct Thread {
  std::size_t block;
  std::uint32_t index;
  std::uint32_t* shared;
};

/// Returns the value from before.
template <class Word>
MUSTER_ANY_DEVICE Word add_atomically(Word* place, Word value) {
#ifdef __CUDA_ARCH__
  return atomicAdd(place, value);
#else
  return (*place += value) - value;
#endif
}

MUSTER_ANY_DEVICE void raise_atomically(std::uint32_t* place, std::uint32_t value) {
#ifdef __CUDA_ARCH__
  atomicMax(place, value);
#else
  *place = larger(value, *place);
#endif
}

/// Adds to a sum of 64 bits that lies in two words, since shared memory has fast atomics only for 32.
MUSTER_ANY_DEVICE void add_in_halves(std::uint32_t* halves, std::int32_t value) {
  const auto low = static_cast<std::uint32_t>(value);
  const std::uint32_t carry = add_atomically(halves, low) > ~low ? 1 : 0;
  if (const std::uint32_t high = carry + (value < 0 ? ~0U : 0); high != 0) add_atomically(halves + 1, high);
}

/// The type that CUDA's atomics take for 64 bits.
using LongWord = unsigned long long;

/// A split's bins, by row and then by feature.
template <class Bin>
struct Bins {
  Bin* by_row;
  const std::uint32_t* slots;
  std::size_t width;

  MUSTER_ANY_DEVICE bool sends_left(const Node& node, std::size_t row) const {
    return goes_left(node, by_row[(row * width) + node.feature], missing_bin(slots, node.feature));
  }
};

/// A block's share of the list of rows, and the place of its node among those of the launch.
struct Tile {
  std::size_t first;
  std::uint32_t count;
  std::uint32_t node;
};

template <class Bin>
struct StoreColumn {
  Bins<Bin> bins;
  const Bin* column;
  std::size_t feature;
  MUSTER_ANY_DEVICE void operator()(std::size_t row) const { bins.by_row[(row * bins.width) + feature] = column[row]; }
};

template <class Value>
struct Fill {
  Value* values;
  Value value;
  MUSTER_ANY_DEVICE void operator()(std::size_t at) const { values[at] = value; }
};

struct ListRows {
  std::uint32_t* order;
  MUSTER_ANY_DEVICE void operator()(std::size_t row) const { order[row] = static_cast<std::uint32_t>(row); }
};

template <class Bin>
struct AddTree {
  Bins<Bin> bins;
  const Node* tree;
  float* margins;
  MUSTER_ANY_DEVICE void operator()(std::size_t row) const {
    const Node* node = tree;
    while (node->left >= 0) node = tree + node->left + (bins.sends_left(*node, row) ? 0 : 1);
    margins[row] += node->value;
  }
};

struct Predict {
  RowArrays arrays;
  MUSTER_ANY_DEVICE void operator()(std::size_t row) const { predict_row(arrays.loss.kind, arrays, row); }
};

/// A block works out one partial sum's losses side by side, and one thread then adds them in order.
struct SumLosses {
  static constexpr std::uint32_t shared_words = rows_in_a_partial_sum * sizeof(double) / sizeof(std::uint32_t);
  static_assert(rows_in_a_partial_sum == threads_in_block);
  RowArrays arrays;
  RowMetric metric;
  double* sums;

  MUSTER_ANY_DEVICE void operator()(int phase, Thread thread) const {
    const std::size_t first = thread.block * threads_in_block;
    const auto count = smaller<std::size_t>(arrays.rows - first, threads_in_block);
    auto* losses = reinterpret_cast<double*>(thread.shared);
    if (phase == 0 && thread.index < count) losses[thread.index] = loss_of(metric, arrays, first + thread.index);
    if (phase != 1 || thread.index != 0) return;
    double sum = 0;
    for (std::size_t i = 0; i < count; ++i) sum += losses[i];
    sums[thread.block] = sum;
  }
};

/// Works out the slopes unless they are given, and raises the two words of `largest` to their magnitudes.
struct FindSlopes {
  static constexpr std::uint32_t shared_words = 2;
  static constexpr std::size_t in_block = std::size_t{16} * threads_in_block;
  RowArrays arrays;
  bool are_given;
  std::uint32_t* largest;

  MUSTER_ANY_DEVICE void operator()(int phase, Thread thread) const {
    if (phase == 0 && thread.index < 2) thread.shared[thread.index] = 0;
    if (phase == 2 && thread.index < 2) raise_atomically(largest + thread.index, thread.shared[thread.index]);
    if (phase != 1) return;
    std::uint32_t gradient = 0;
    std::uint32_t hessian = 0;
    const std::size_t end = smaller((thread.block + 1) * in_block, arrays.rows * arrays.loss.outputs);
    for (std::size_t at = (thread.block * in_block) + thread.index; at < end; at += threads_in_block) {
      if (!are_given) arrays.slopes[at] = slope_of(arrays.loss.kind, arrays, at / arrays.rows, at % arrays.rows);
      gradient = larger(magnitude_bits(arrays.slopes[at].gradient), gradient);
      hessian = larger(magnitude_bits(arrays.slopes[at].hessian), hessian);
    }
    raise_atomically(thread.shared, gradient);
    raise_atomically(thread.shared + 1, hessian);
  }
};

struct FixSlopes {
  RowArrays arrays;
  Scales scales;
  /// Null if all are.
  const std::uint8_t* kept;
  MUSTER_ANY_DEVICE void operator()(std::size_t at) const {
    arrays.fixed[at] = kept == nullptr || kept[at] != 0 ? in_fixed_point(arrays.slopes[at], scales) : FixedSlope{0, 0};
  }
};

/// A node whose rows are being parted, with how many have gone each way so far.
struct Parting {
  Node node;
  std::size_t first;
  std::size_t count;
  std::uint32_t left;
  std::uint32_t right;
};

/// Writes each node's rows to `parted`: those that go left from the front, and the others from the back. Their order
/// there is left to chance, and matters to no sum.
template <class Bin>
struct PartRows {
  static constexpr std::uint32_t in_tile = 2048;
  /// The tile's rows, sorted in the same way, then how many go each way, and then where those go in the node.
  static constexpr std::uint32_t shared_words = in_tile + 4;
  Bins<Bin> bins;
  const Tile* tiles;
  Parting* partings;
  const std::uint32_t* order;
  std::uint32_t* parted;

  MUSTER_ANY_DEVICE void operator()(int phase, Thread thread) const {
    const Tile tile = tiles[thread.block];
    Parting& parting = partings[tile.node];
    std::uint32_t* counts = thread.shared + in_tile;
    if (phase == 0 && thread.index < 2) counts[thread.index] = 0;
    if (phase == 2 && thread.index < 2)
      counts[2 + thread.index] =
          add_atomically(thread.index == 0 ? &parting.left : &parting.right, counts[thread.index]);
    for (std::uint32_t i = thread.index; i < tile.count && phase == 1; i += threads_in_block) {
      const std::uint32_t row = order[tile.first + i];
      if (bins.sends_left(parting.node, row))
        thread.shared[add_atomically(counts, 1U)] = row;
      else
        thread.shared[tile.count - 1 - add_atomically(counts + 1, 1U)] = row;
    }
    for (std::uint32_t i = thread.index; i < tile.count && phase == 3; i += threads_in_block)
      parted[parting.first + (i < counts[0] ? counts[2] + i : parting.count - counts[3] - (tile.count - i))] =
          thread.shared[i];
  }
};

struct CopyTiles {
  static constexpr std::uint32_t shared_words = 0;
  const Tile* tiles;
  const std::uint32_t* from;
  std::uint32_t* to;

  MUSTER_ANY_DEVICE void operator()(int phase, Thread thread) const {
    const Tile tile = tiles[thread.block];
    for (std::uint32_t i = thread.index; i < tile.count && phase == 0; i += threads_in_block)
      to[tile.first + i] = from[tile.first + i];
  }
};

/// Neighbouring features whose slots fit shared memory together, or a single one whose slots do not.
struct FeatureGroup {
  static constexpr std::uint32_t most_slots = most_shared_words * sizeof(std::uint32_t) / sizeof(Sums);
  std::uint32_t first;
  std::uint32_t count;
};

/// A block adds one tile's rows to one group's slots in shared memory, and then adds those to its node's histogram.
template <class Bin>
struct AddHistograms {
  static constexpr std::uint32_t in_tile = 16384;
  static constexpr std::uint32_t shared_words = most_shared_words;
  Bins<Bin> bins;
  const Tile* tiles;
  const FeatureGroup* groups;
  std::size_t group_count;
  /// These two are by output, so a tile's `first` also tells whose slopes its rows have.
  const std::uint32_t* order;
  const FixedSlope* slopes;
  std::size_t rows;
  LongWord* histograms;

  MUSTER_ANY_DEVICE void operator()(int phase, Thread thread) const {
    const Tile tile = tiles[thread.block / group_count];
    const FeatureGroup group = groups[thread.block % group_count];
    const std::uint32_t first_slot = bins.slots[group.first];
    const std::uint32_t slots = bins.slots[group.first + group.count] - first_slot;
    const std::uint32_t sums_in_shared = slots <= FeatureGroup::most_slots ? 2 * slots : 0;
    LongWord* out = histograms + (2 * ((std::size_t{tile.node} * bins.slots[bins.width]) + first_slot));
    for (std::uint32_t i = thread.index; i < 2 * sums_in_shared && phase == 0; i += threads_in_block)
      thread.shared[i] = 0;
    const FixedSlope* own_slopes = slopes + (tile.first / rows * rows);
    for (std::uint32_t i = thread.index; i < tile.count * group.count && phase == 1; i += threads_in_block) {
      const std::size_t row = order[tile.first + (i / group.count)];
      const std::uint32_t feature = group.first + (i % group.count);
      const std::size_t slot = bins.slots[feature] - first_slot + bins.by_row[(row * bins.width) + feature];
      const FixedSlope slope = own_slopes[row];
      if (sums_in_shared > 0) {
        add_in_halves(thread.shared + (4 * slot), slope.gradient);
        add_in_halves(thread.shared + (4 * slot) + 2, slope.hessian);
      } else {
        add_atomically(out + (2 * slot), static_cast<LongWord>(std::int64_t{slope.gradient}));
        add_atomically(out + (2 * slot) + 1, static_cast<LongWord>(std::int64_t{slope.hessian}));
      }
    }
    for (std::size_t i = thread.index; i < sums_in_shared && phase == 2; i += threads_in_block)
      if (const LongWord sum = (LongWord{thread.shared[(2 * i) + 1]} << 32U) | thread.shared[2 * i]; sum != 0)
        add_atomically(out + i, sum);
  }
};

inline constexpr int phases = 4;

}  // namespace muster::boosting::gpu
