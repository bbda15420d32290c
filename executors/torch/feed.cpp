#include "feed.hpp"

#include <numeric>

namespace muster::torch_module {
namespace {

constexpr std::size_t most_kept_bytes = std::size_t{4} << 30U;

std::size_t hash_of_fixed_weights(const torch::nn::Module& module) {
  std::size_t hash = 0;
  for (const auto& [name, values] : torch_bridge::entries(module))
    if (!values.requires_grad())
      hash = (31 * hash) + std::hash<std::string_view>()(torch_bridge::copy(name, values).bytes().text());
  return hash;
}

/// Room for so many rows like those of `tensor`.
Tensor room_for(const Tensor& tensor, std::size_t rows) {
  Shape shape = tensor.shape();
  shape[0] = static_cast<std::int64_t>(rows);
  return Tensor::allocate(tensor.name(), tensor.dtype(), shape);
}

std::size_t bytes_of_row(const Tensor& tensor) { return tensor.bytes().size() / tensor.shape()[0]; }

Tensor rows_of(const Tensor& all, const Rows& rows) {
  Tensor picked = room_for(all, rows.size());
  const std::size_t width = bytes_of_row(all);
  std::byte* next = picked.mutable_bytes().data();
  for (const std::int64_t row : rows) next = std::copy_n(all.bytes().view().data() + (row * width), width, next);
  return picked;
}

}  // namespace

Feed::Feed(const Samples& samples, TorchNetwork& network, KeptFeatures* kept, const AbortSignal& abort)
    : samples_(samples), network_(network), fixed_(dynamic_cast<FixedFeatures*>(&network.module())) {
  if (kept == nullptr || fixed_ == nullptr || !fixed_->has_features()) return;
  if (const std::size_t hash = hash_of_fixed_weights(network.module()); kept->hash != hash) {
    *kept = {};
    kept->all = compute(abort);
    if (!abort.triggered()) kept->hash = hash;
  }
  if (kept->hash && kept->all) all_ = &*kept->all;
}

std::optional<Batch> Feed::compute(const AbortSignal& abort) const {
  const torch::NoGradGuard no_gradients;
  std::optional<Batch> all;
  samples_.stream(64, [&](const Batch& batch, const Rows& rows) {
    const Tensor features = torch_bridge::copy("inputs", fixed_->features(network_.on_device(batch.inputs)));
    if (!all && bytes_of_row(features) * samples_.size() > most_kept_bytes) return false;
    if (!all) all = {room_for(features, samples_.size()), room_for(batch.labels, samples_.size())};
    for (const auto& [part, whole] : {std::pair(&features, &all->inputs), {&batch.labels, &all->labels}}) {
      if (bytes_of_row(*part) != bytes_of_row(*whole))
        throw Error("the images differ in size; set data.resize in the job");
      std::ranges::copy(part->bytes().view(), whole->mutable_bytes().data() + (rows.front() * bytes_of_row(*part)));
    }
    all->weights.insert(all->weights.end(), batch.weights.begin(), batch.weights.end());
    return !abort.triggered();
  });
  return all;
}

void Feed::stream(const std::function<Rows()>& next, const Samples::Visit& visit,
                  const Augmentation& augmentation) const {
  if (all_ == nullptr) return samples_.stream(next, visit, augmentation);
  for (Rows rows = next(); !rows.empty(); rows = next()) {
    Batch batch{rows_of(all_->inputs, rows), rows_of(all_->labels, rows)};
    if (!all_->weights.empty())
      std::ranges::transform(rows, std::back_inserter(batch.weights), [this](auto row) { return all_->weights[row]; });
    if (!visit(batch, rows)) return;
  }
}

void Feed::stream(std::size_t batch_size, const Samples::Visit& visit) const {
  if (all_ == nullptr) return samples_.stream(batch_size, visit);
  Rows rest(samples_.size());
  std::iota(rest.begin(), rest.end(), 0);
  auto next = rest.begin();
  const auto next_batch = [&] {
    const auto first = next;
    std::ranges::advance(next, static_cast<std::ptrdiff_t>(std::min(batch_size, rest.size())), rest.end());
    return Rows(first, next);
  };
  stream(next_batch, visit, {});
}

at::Tensor Feed::forward(const Tensor& inputs) const {
  return all_ != nullptr ? fixed_->head(network_.on_device(inputs)) : network_.forward(inputs);
}

}  // namespace muster::torch_module
