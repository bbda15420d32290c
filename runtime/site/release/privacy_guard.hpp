#pragma once

#include "core/job/component_host.hpp"
#include "site/site_policy.hpp"

namespace muster {

/// Keeps every tensor at the site that its budgets, or its demand for secure aggregation, find unprotected.
/// The checks throw PolicyRefusal.
class PrivacyGuard {
 public:
  PrivacyGuard(const SitePolicy& policy, const JobTerms& terms, const ComponentHost& host, std::string site)
      : policy_(policy), terms_(terms), host_(host), site_(std::move(site)) {}

  /// Refuses a job that reads a dataset which the policy does not allow. It also refuses, before round 1, a job that
  /// declares results which screen() would refuse.
  void check_job() const;
  /// The part of that which needs no component of the site built. `budgeted` is one of the job's datasets that has a
  /// budget, or empty if none has.
  static void check_terms(const SitePolicy& policy, const JobTerms& terms, const std::string& site,
                          const std::string& budgeted);

  struct Protection {
    ReleaseKind release = ReleaseKind::update;
    /// What the ledger must charge.
    std::optional<GaussianNoise> noise;
  };
  /// Decides what a filtered result releases, and takes out of it what may not leave with the rest.
  Protection screen(Payload& result, const TaskInfo& task) const;
  /// Refuses a result that the policy wants masked, if the task's controller does not mask. Which controller a task
  /// names is the server's word, so this holds for a result from the cache too.
  void require_masks(ReleaseKind release, const std::string& task, int controller) const;

 private:
  /// What the payload is has the last word over what was declared, so that no declaration weakens its protection.
  ReleaseKind release_of(const Payload& result, const TaskInfo& task) const;
  /// The filter of the task that adds the most noise, or null. What the others do to its output costs nothing more.
  const Filter* noise_for(const std::string& task) const;
  /// One of the job's datasets that has a budget. Empty if none has.
  std::string budgeted() const;

  const SitePolicy& policy_;
  const JobTerms& terms_;
  const ComponentHost& host_;
  std::string site_;
};

}  // namespace muster
