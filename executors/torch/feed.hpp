#pragma once

#include <muster/torch.hpp>

namespace muster::torch_module {

/// A module that may begin with a part which is never trained. Its `forward` is then `head(features(inputs))`.
class FixedFeatures {
 public:
  virtual ~FixedFeatures() = default;
  virtual bool has_features() const = 0;
  virtual at::Tensor features(const at::Tensor& inputs) = 0;
  virtual at::Tensor head(const at::Tensor& features) = 0;
};

/// One split's features, which an executor keeps from task to task.
struct KeptFeatures {
  /// Of the weights that made them. Unset until they are made.
  std::optional<std::size_t> hash;
  /// With the features as inputs. Unset if they would take too much memory.
  std::optional<Batch> all;
};

/// Gives a network a split's samples, or in their place the fixed features that were computed of them once.
class Feed {
 public:
  /// Computes the features unless `kept` has them. With a null `kept`, as for augmented images, each batch has its own.
  Feed(const Samples& samples, TorchNetwork& network, KeptFeatures* kept, const AbortSignal& abort);

  /// As those of Samples.
  void stream(const std::function<Rows()>& next, const Samples::Visit& visit, const Augmentation& augmentation) const;
  void stream(std::size_t batch_size, const Samples::Visit& visit) const;
  /// For the inputs of a batch that `stream` has given.
  at::Tensor forward(const Tensor& inputs) const;

 private:
  std::optional<Batch> compute(const AbortSignal& abort) const;

  const Samples& samples_;
  TorchNetwork& network_;
  FixedFeatures* fixed_;
  const Batch* all_ = nullptr;
};

}  // namespace muster::torch_module
