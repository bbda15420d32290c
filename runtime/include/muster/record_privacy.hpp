#pragma once

// Differential privacy for one record: a row, or all rows of one patient. docs/record-privacy.md has the method.

#include <optional>
#include <string>
#include <vector>

#include <muster/metrics.hpp>
#include <muster/options.hpp>
#include <muster/samples.hpp>

namespace muster {

/// Some sums over records, each with Gaussian noise of its own.
struct RecordNoise {
  /// The chance that a record is in a sum.
  double rate = 1;
  /// The noise's deviation, over the largest L2 norm that one record can add.
  double multiplier = 1;
  /// How many sums.
  std::int64_t steps = 1;
  /// The delta at which to state epsilon, where no budget gives one.
  double delta = 1e-5;
};

/// What all of these cost one record together. It is exact if each sum has all records, and otherwise an upper bound
/// by Rényi differential privacy (Mironov, Talwar and Zhang, 2019).
double record_epsilon(std::span<const RecordNoise> noises, double delta);
/// The least multiplier, of four digits, with which `noise` costs at most `epsilon` at its own delta.
double multiplier_for(double epsilon, RecordNoise noise);
/// What such a guarantee means, as a sentence for those who are no specialists. An infinite epsilon is no guarantee.
std::string explain_record_privacy(double epsilon, double delta);

/// The options `epsilon` or `noise_multiplier`, and `delta`.
class NoiseTarget {
 public:
  /// `scope` says what epsilon is the cost of, as in "of each result".
  NoiseTarget(Options& options, const std::string& scope, bool may_be_zero = false);

  bool is_zero() const { return multiplier_ == 0; }
  /// With `epsilon`, the noise is such that these sums together cost that.
  RecordNoise noise(double rate = 1, std::int64_t steps = 1) const;

 private:
  std::optional<double> epsilon_;
  std::optional<double> multiplier_;
  double delta_;
};

/// A split's rows by record. Rows with the same value in the dataset's `holdout.group`, or else in its `id`, are one.
class Records {
 public:
  Records(Context& context, const std::string& dataset, const Split& split);

  std::size_t size() const { return starts_.size() - 1; }
  std::span<const std::int64_t> rows_of(std::size_t record) const {
    return std::span(rows_).subspan(starts_.at(record), starts_.at(record + 1) - starts_[record]);
  }
  /// For each row, 1 over the number of its record's rows.
  std::vector<double> shares() const;
  /// Takes each record with the chance `rate`, by Context::secure_random.
  std::vector<std::size_t> draw(double rate, const Context& context) const;

 private:
  Rows rows_;
  std::vector<std::size_t> starts_;
};

/// An executor that adds such noise derives from this too.
class ProtectsRecords {
 public:
  enum class Cover {
    none,
    /// All that the task's result holds of the rows, but their number, has passed noise that it gives to
    /// charge_records.
    noise,
    /// It runs code that may report such noise, and the site takes that code's word.
    reported,
  };

  virtual ~ProtectsRecords() = default;
  virtual Cover cover(const std::string& task) const = 0;
  /// For `muster site check --job`: the noise of all of the job's results for the task.
  virtual std::optional<RecordNoise> planned_noise(const std::string& /*task*/, Context& /*context*/) const {
    return std::nullopt;
  }
  /// Throws InputError if it cannot protect records in this job, which then fails its check. `model` may be null.
  virtual void check_job(const Model* /*model*/, const JobInfo& /*job*/) const {}
};

/// Has the site's ledger charge `noise` before the task's result leaves.
void charge_records(Context& context, const RecordNoise& noise);
/// How often the job can give a site the task. Unless a controller CountsTasks, that is once in each of its rounds.
std::int64_t times_given(const Context& context, const std::string& task);

/// A controller that hands out a task more or less often than once in a round derives from this too.
class CountsTasks {
 public:
  virtual ~CountsTasks() = default;
  virtual std::int64_t times(const std::string& task) const = 0;
};

/// Counts of a model's predictions that one record changes by at most 1 in the L2 norm, for an evaluation with noise.
class NoisyTally {
 public:
  /// `probabilities` are one row's. The `share`s of one record's rows add up to at most 1.
  void add(std::span<const double> probabilities, std::int64_t label, double share);
  /// Adds the noise, and charges it.
  Payload result(const RecordNoise& noise, std::size_t classes, std::int64_t samples, Context& context) const;

 private:
  std::vector<double> counts_;
};

}  // namespace muster
