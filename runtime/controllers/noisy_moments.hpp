#pragma once

#include <muster/record_privacy.hpp>

namespace muster::controllers {

/// The section `record_noise` of the executor `statistics`: each column's count, mean and spread, with noise that hides
/// each record.
class NoisyMoments {
 public:
  explicit NoisyMoments(Options& options);

  RecordNoise noise() const { return target_.noise(); }
  /// Throws InputError unless each column whose statistics the job does not give has bounds.
  void check(const DataSpec& data) const;
  /// Three values for each numeric column, which are zeros for one whose statistics the job gives.
  std::vector<double> of(const Split& split, const Records& records, Context& context, const AbortSignal& abort) const;

 private:
  NoiseTarget target_;
  std::map<std::string, std::pair<double, double>> bounds_;
};

}  // namespace muster::controllers
