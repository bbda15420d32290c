#pragma once

#include "core/job/component_host.hpp"
#include "site/site_policy.hpp"

namespace muster {

/// Keeps every tensor at the site that its budgets, or its demand for secure aggregation, find unprotected.
/// The checks throw PolicyRefusal.
class PrivacyGuard {
 public:
  PrivacyGuard(const SitePolicy& policy, const JobTerms& terms, const ComponentHost& run, std::string site)
      : policy_(policy), terms_(terms), run_(run), site_(std::move(site)) {}

  /// What can be told before round 1. It only spares a refusal later: nothing depends on it.
  void check_job() const;
  /// The part of that which needs no component built. `budgeted` is one of the job's datasets that has a budget, if
  /// any.
  static void check_terms(const SitePolicy& policy, const JobTerms& terms, const std::string& budgeted);

  struct Protection {
    /// What the ledger must charge.
    std::optional<GaussianNoise> noise;
    bool masked = false;
  };
  /// Takes out of a filtered result what may not leave with the rest.
  Protection screen(Payload& result, const TaskInfo& task) const;

 private:
  /// The strongest of the task's filters. What the others do to its output costs nothing more.
  std::optional<GaussianNoise> noise_for(const std::string& task) const;
  /// One of the job's datasets that has a budget. Empty if none has.
  std::string budgeted() const;

  const SitePolicy& policy_;
  const JobTerms& terms_;
  const ComponentHost& run_;
  std::string site_;
};

}  // namespace muster
