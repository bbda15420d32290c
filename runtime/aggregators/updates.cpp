#include "updates.hpp"

#include <cmath>
#include <set>

#include <fmt/format.h>

#include <muster/parallel.hpp>
#include <muster/text.hpp>

#include "value_reader.hpp"

namespace muster::aggregators {
namespace {

/// A slab of this many values, over all updates, stays in a core's own cache.
constexpr std::size_t slab_values = 65536;
/// A share of a pass is worth a thread from this many slabs on.
constexpr std::size_t least_share = 16;
constexpr std::size_t most_shares = 32;
constexpr std::size_t most_partial_sums = std::size_t{1} << 23U;

Tensor median_of_integers(const Tensor& base, const std::vector<const Tensor*>& sent) {
  std::vector<const Tensor*> tensors;
  std::ranges::copy_if(sent, std::back_inserter(tensors), std::identity());
  Tensor out = Tensor::allocate(base.name(), base.dtype(), base.shape());
  std::vector<std::vector<std::int64_t>> rows(tensors.size());
  std::vector<std::int64_t> column(tensors.size());
  for (std::size_t first = 0; first < base.size(); first += 1024) {
    for (std::size_t row = 0; row < rows.size(); ++row) {
      rows[row].resize(std::min<std::size_t>(1024, base.size() - first));
      tensors[row]->read(first, rows[row]);
    }
    for (std::size_t at = 0; at < rows[0].size(); ++at) {
      std::ranges::transform(rows, column.begin(), [at](const auto& row) { return row[at]; });
      std::ranges::nth_element(column, column.begin() + (std::ssize(column) / 2));
      rows[0][at] = column[column.size() / 2];
    }
    out.write(first, rows[0]);
  }
  return out;
}

}  // namespace

Blend mean_of(std::span<const std::size_t> rows) {
  Blend blend;
  for (const std::size_t row : rows) blend.emplace_back(row, 1 / static_cast<double>(rows.size()));
  return blend;
}

std::size_t Slab::size() const {
  return std::visit([](const auto& block) { return block.columns; }, block_);
}

void Slab::blend(const Blend& blend, std::span<double> out) const {
  std::ranges::fill(out, 0);
  for (const auto& [row, weight] : blend)
    std::visit([&]<class T>(const Block<T>& block) { add_weighted<T>(out, block.row(row), weight); }, block_);
}

void Slab::reduce(const Statistic& statistic, std::span<double> out) const {
  std::visit([&](const auto& block) { reduce_columns(block, statistic, out); }, block_);
}

void Slab::mean_of_finite(std::span<double> out) const {
  std::ranges::fill(out, 0);
  std::vector<double> counts(out.size());
  const auto add = [&](const auto& block) {
    for (std::size_t row = 0; row < block.rows; ++row) {
      for (std::size_t at = 0; const double value : block.row(row)) {
        counts[at] += std::isfinite(value) ? 1 : 0;
        out[at++] += std::isfinite(value) ? value : 0;
      }
    }
  };
  std::visit(add, block_);
  for (std::size_t at = 0; at < out.size(); ++at) out[at] /= std::max(counts[at], 1.0);
}

void Slab::add_distances(std::span<double> sums) const {
  std::visit([&](const auto& block) { aggregators::add_distances(block, sums); }, block_);
}

void Slab::add_distances_from(std::span<const double> point, std::span<double> sums) const {
  const auto add = [&]<class T>(const Block<T>& block) {
    const std::vector<T> rounded(point.begin(), point.end());
    for (std::size_t row = 0; row < block.rows; ++row) sums[row] += squared_distance<T>(block.row(row), rounded);
  };
  std::visit(add, block_);
}

/// Reads slabs in float64 or in float32, with buffers that it keeps from one to the next.
template <class T>
class Updates::Loader {
 public:
  /// Adds each result's squared norm to `norms`, unless that is empty.
  Slab load(const Updates& updates, const Piece& piece, std::span<double> norms) {
    const auto& [sent, first, count] = piece;
    const auto base = base_reader_.read(*sent->base, first, count);
    turn_ = 0;
    Block<T> block = fresh(sent->tensors.size(), count);
    for (std::size_t row = 0; row < block.rows; ++row) {
      if (sent->tensors[row] == nullptr)
        std::ranges::fill(block.row(row), std::numeric_limits<T>::quiet_NaN());
      else if (updates.results_[row].payload.kind == PayloadKind::weight_diff)
        std::ranges::copy(reader_.read(*sent->tensors[row], first, count), block.row(row).begin());
      else
        subtract<T>(block.row(row), reader_.read(*sent->tensors[row], first, count), base);
      if (!norms.empty()) norms[row] += squared_distance<T>(block.row(row), {});
    }
    sums_.resize(count);
    for (const std::vector<Blend>& stage : updates.stages_) {
      const Slab before(*sent->base, first, std::exchange(block, fresh(stage.size(), count)));
      for (std::size_t row = 0; row < block.rows; ++row) {
        before.blend(stage[row], sums_);
        std::ranges::copy(sums_, block.row(row).begin());
      }
    }
    return {*sent->base, first, block};
  }

 private:
  /// In the buffer that the last block did not use. An odd number of cache lines apart, rows do not evict each other.
  Block<T> fresh(std::size_t rows, std::size_t columns) {
    const std::size_t padded = (columns + tile - 1) / tile * tile;
    const std::size_t stride = padded + (64 / sizeof(T));
    Bytes& buffer = buffers_[turn_ = 1 - turn_];
    if (buffer.size() < (rows * stride * sizeof(T)) + 64) buffer = Bytes::allocate((rows * stride * sizeof(T)) + 64);
    void* start = buffer.edit().data();
    std::size_t room = buffer.size();
    const Block<T> block{static_cast<T*>(std::align(64, 0, start, room)), rows, columns, stride};
    for (std::size_t row = 0; row < rows; ++row) std::fill_n(block.row(row).data() + columns, padded - columns, 0);
    return block;
  }

  ValueReader<T> base_reader_;
  ValueReader<T> reader_;
  std::array<Bytes, 2> buffers_;
  int turn_ = 0;
  std::vector<double> sums_;
};

Updates::Updates(const Payload& model, const std::vector<Result>& results, Context& context)
    : model_(model), results_(results) {
  std::vector<std::map<std::string_view, const Tensor*>> indices;
  indices.reserve(results.size());
  for (const Result& result : results) indices.push_back(result.payload.by_name());
  // A site must not be able to stall the job by withholding a tensor, so the majority decides which ones count.
  std::set<std::string> lacking;
  for (const Tensor& base : model.tensors) {
    Sent sent{&base};
    for (auto& index : indices) sent.tensors.push_back(index[base.name()]);
    if (2 * std::ranges::count(sent.tensors, nullptr) >= std::ssize(results)) continue;
    for (std::size_t row = 0; row < results.size(); ++row)
      if (sent.tensors[row] == nullptr) lacking.insert(results[row].site);
    sent_.push_back(std::move(sent));
  }
  if (!lacking.empty())
    context.log(LogLevel::warning, fmt::format("{} withheld tensors that most sites sent, which counts as sending NaN",
                                               list_names({lacking.begin(), lacking.end()})));
  const std::size_t width = std::max<std::size_t>(slab_values / results.size() / 1024, 1) * 1024;
  for (const Sent& sent : sent_)
    for (std::size_t first = 0; first < sent.base->size() && is_floating(sent.base->dtype()); first += width)
      pieces_.push_back({&sent, first, std::min(width, sent.base->size() - first)});
}

std::vector<double> Updates::sum(std::size_t sums, const Visit& visit) {
  const std::size_t norms = original_norms_.empty() ? results_.size() : 0;
  const std::size_t shares =
      std::max<std::size_t>(std::min({pieces_.size() / least_share, most_shares, most_partial_sums / (sums + 1)}), 1);
  std::vector partial(shares, std::vector<double>(sums + norms));
  parallel_for(shares, [&](std::size_t share) {
    Loader<float> narrow;
    Loader<double> wide;
    std::vector<double> room;
    const std::span<double> own(partial[share]);
    for (std::size_t i = pieces_.size() * share / shares; i < pieces_.size() * (share + 1) / shares; ++i) {
      const Piece& piece = pieces_[i];
      room.resize(piece.count);
      visit(piece.sent->base->dtype() == DType::f64 ? wide.load(*this, piece, own.last(norms))
                                                    : narrow.load(*this, piece, own.last(norms)),
            room, own.first(sums));
    }
  });
  std::vector<double> total(sums + norms);
  for (const std::vector<double>& own : partial) add_weighted<double>(total, own, 1);
  for (const double square : std::span(total).last(norms)) original_norms_.push_back(std::sqrt(square));
  total.resize(sums);
  return total;
}

std::vector<double> Updates::norms() {
  std::vector<double> norms =
      sum(count(), [](const Slab& slab, auto, std::span<double> sums) { slab.add_distances_from({}, sums); });
  for (double& norm : norms) norm = std::sqrt(norm);
  return norms;
}

std::vector<double> Updates::distances() {
  const std::size_t n = count();
  std::vector<double> all =
      sum(n * n, [](const Slab& slab, auto, std::span<double> sums) { slab.add_distances(sums); });
  for (std::size_t i = 0; i < n; ++i)
    for (std::size_t j = i + 1; j < n; ++j)
      all[(j * n) + i] = all[(i * n) + j] = std::isnan(all[(i * n) + j]) ? HUGE_VAL : all[(i * n) + j];
  return all;
}

Payload Updates::apply(const std::function<void(const Slab&, std::span<double>)>& fill) {
  Payload next = model_;
  const auto out = [&](const Tensor& base) -> Tensor& { return next.tensors[&base - model_.tensors.data()]; };
  for (const auto& [base, tensors] : sent_)
    out(*base) = is_floating(base->dtype()) ? Tensor::allocate(base->name(), base->dtype(), base->shape())
                                            : median_of_integers(*base, tensors);
  sum(0, [&](const Slab& slab, std::span<double> update, auto) {
    fill(slab, update);
    if (slab.tensor.dtype() == DType::f32)
      add_weighted(update, ValueReader<float>().read(slab.tensor, slab.first, update.size()), 1);
    else
      add_weighted(update, ValueReader<double>().read(slab.tensor, slab.first, update.size()), 1);
    out(slab.tensor).write(slab.first, update);
  });
  for (const Sent& sent : sent_)
    if (!out(*sent.base).finite())
      throw RoundFailed(fmt::format(
          "the aggregate of tensor \"{}\" is not finite: more sites sent unusable values than the rule can bear",
          sent.base->name()));
  return next;
}

}  // namespace muster::aggregators
