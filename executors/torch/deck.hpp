#pragma once

#include <algorithm>
#include <numeric>
#include <optional>
#include <random>

#include <muster/samples.hpp>

namespace muster::torch_module {

/// Deals rows out in batches, epoch after epoch.
class Deck {
 public:
  /// With `no_lone_row`, a last row joins the batch before it, since BatchNorm cannot train on one value.
  Deck(std::size_t size, std::size_t batch_size, bool no_lone_row, std::optional<std::uint64_t> seed)
      : rows_(size),
        batch_size_(batch_size),
        next_(size),
        lone_(no_lone_row && size > batch_size && size % batch_size == 1) {
    std::iota(rows_.begin(), rows_.end(), 0);
    if (seed) order_.emplace(*seed);
  }

  std::int64_t batches_in_epoch() const {
    return static_cast<std::int64_t>((rows_.size() + batch_size_ - 1) / batch_size_) - (lone_ ? 1 : 0);
  }

  Rows deal() {
    if (next_ == rows_.size() && order_) std::ranges::shuffle(rows_, *order_);
    const auto rest = std::span(rows_).subspan(next_ %= rows_.size());
    const auto batch = rest.first(rest.size() <= batch_size_ + (lone_ ? 1 : 0) ? rest.size() : batch_size_);
    next_ += batch.size();
    return {batch.begin(), batch.end()};
  }

 private:
  Rows rows_;
  std::size_t batch_size_;
  std::size_t next_;
  bool lone_;
  std::optional<std::mt19937_64> order_;
};

}  // namespace muster::torch_module
