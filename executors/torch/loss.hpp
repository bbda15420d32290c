#pragma once

#include <ATen/core/Tensor.h>

#include <muster/plugin.hpp>
#include <muster/samples.hpp>

namespace muster::torch_module {

/// The options `problem`, `loss`, `focal_gamma` and `class_weights`.
class Loss {
 public:
  explicit Loss(Options& options);

  struct Mean {
    at::Tensor value;
    /// Of the labels that it is a mean over.
    double weight;
  };
  /// Throws Error if the outputs do not fit the labels or the job's classes.
  Mean of(const at::Tensor& outputs, const Batch& batch, const DataSpec& data) const {
    return of(outputs, batch, data, false);
  }
  /// The same as a sum in which each row's term depends on no other row. Throws InputError if the loss mixes rows.
  at::Tensor sum_of_rows(const at::Tensor& outputs, const Batch& batch, const DataSpec& data) const;
  /// Those of the batch's `rows` that have any weight in its loss.
  Rows counted(const Batch& batch, const Rows& rows, const DataSpec& data) const;

 private:
  /// With `by_count`, a mean divides by the number of labels, and not by their weight.
  Mean of(const at::Tensor& outputs, const Batch& batch, const DataSpec& data, bool by_count) const;
  Mean of_values(const at::Tensor& outputs, const at::Tensor& targets, const at::Tensor& weights, bool by_count) const;
  Mean of_classes(const at::Tensor& scores, const at::Tensor& labels, const at::Tensor& sample_weights,
                  bool by_count) const;
  Mean of_findings(const at::Tensor& scores, const at::Tensor& labels, const at::Tensor& sample_weights,
                   bool by_count) const;
  /// Cross-entropy and the focal loss, from minus the logarithm of the right answer's probability.
  at::Tensor of_surprise(const at::Tensor& surprise) const;
  at::Tensor class_weights_for(const at::Tensor& scores, std::int64_t classes) const;
  double share(const char* term) const { return terms_.contains(term) ? terms_.at(term) : 0; }

  /// Empty for the problem's own.
  std::map<std::string, double> terms_;
  double gamma_;
  std::vector<float> class_weights_;
};

}  // namespace muster::torch_module
