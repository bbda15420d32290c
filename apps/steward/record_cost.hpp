#pragma once

#include <string>

#include "core/job/component_host.hpp"
#include "site/release/privacy_ledger.hpp"

namespace muster::cli {

/// The noise that a job's executors would add at this site to hide single records, and what it would cost.
class RecordCost {
 public:
  /// Opens the splits that the noise depends on.
  RecordCost(const JobTerms& terms, const ComponentHost& host, Context& context);

  /// A sentence for each task with such noise.
  const std::vector<std::string>& sentences() const { return sentences_; }
  /// What would be spent of the dataset's budget afterwards. Throws Error if that is more than it has.
  std::string hold_against(const std::string& dataset, const Budget& budget, const PrivacyLedger& ledger) const;

 private:
  std::vector<RecordNoise> noises_;
  std::vector<std::string> sentences_;
};

}  // namespace muster::cli
