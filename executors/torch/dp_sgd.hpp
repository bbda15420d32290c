#pragma once

#include <muster/record_privacy.hpp>

#include "clipped_sum.hpp"
#include "feed.hpp"
#include "loss.hpp"

namespace muster::torch_module {

/// The trainer's section `dp_sgd`, and its steps.
class DpSgd {
 public:
  explicit DpSgd(Options& options);

  bool adds_noise() const { return !target_.is_zero(); }
  bool has_sample_rate() const { return sample_rate_.has_value(); }
  /// The chance that a step takes a record.
  double rate(std::size_t batch_size, std::size_t records) const;
  /// Of one round, in a job that has so many.
  RecordNoise noise(double rate, std::int64_t steps, std::int64_t rounds) const;

  struct Work {
    const Feed& feed;
    const Records& records;
    const Loss& loss;
    Augmentation augmentation;
    RecordNoise noise;
  };
  /// Calls `use` with each step's noisy gradients in place.
  void each_gradient(const Work& work, ClippedSum& sum, Context& context, const AbortSignal& abort,
                     const std::function<void()>& use);

 private:
  double clip_;
  NoiseTarget target_;
  std::optional<double> sample_rate_;
  /// A batch is taken in pieces of about this many rows. It follows from what the last piece has held.
  std::size_t piece_rows_ = 1;
};

/// For whatever else is drawn in a private step, such as dropout. With the job's seed the server would know each draw,
/// and one more record would move them all to other records.
std::uint64_t secret_seed(const Context& context);

}  // namespace muster::torch_module
