#pragma once

#include <string>
#include <vector>

#include "client/channel.hpp"
#include "core/job/job_spec.hpp"
#include "wire/kit.hpp"

namespace muster {

/// The site's policy forbids something. The reason reaches the submitter, whatever `share_errors` says.
class PolicyRefusal : public FatalError {
 public:
  using FatalError::FatalError;
};

struct Budget {
  double epsilon;
  double delta;
};
/// Lets one release spend a budget of just its own epsilon, whatever the rounding.
inline constexpr double budget_margin = 1 + 1e-12;

/// By dataset.
using Budgets = std::map<std::string, Budget>;

/// `require_secure_aggregation`.
struct MaskDemand {
  /// The fewest sites that count in a sum, this one included. By default, the job's threshold.
  std::optional<std::size_t> threshold;
  /// The sites, or their organisations, that count.
  std::vector<std::string> peers{"*"};
};

enum class ErrorSharing { cause, none, full };

/// What `policy` in site.yml allows, apart from code and filters. The lists hold names or globs.
struct SitePolicy {
  using Names = std::vector<std::string>;

  Names submitters{"*"};
  Names orgs{"*"};
  Names components{"*"};
  Names tasks{"*"};
  Names datasets{"*"};
  ErrorSharing share_errors = ErrorSharing::cause;
  bool share_logs = false;
  bool share_points = true;
  bool share_metrics = true;
  bool share_site_estimates = true;
  std::size_t min_count = 5;
  std::optional<MaskDemand> require_secure_aggregation;
  Budgets privacy_budget;
  /// The digests of the entries of `task_result_filters`.
  Names imposed_filters;

  static SitePolicy read(Options& policy);

  // These throw PolicyRefusal.
  /// `role` names the signer in the refusal.
  void check_signer(const Identity& signer, const std::string& role = "its submitter") const;
  /// What can be told from job.yml. The rest is checked as the job runs.
  void check_job(const JobSpec& job, const std::string& site) const;
  void check_task(const std::string& task) const;
  void check_dataset(const std::string& dataset) const;

  bool allows_dataset(const std::string& dataset) const;
  /// A word for each protection that it asks of what is made from these datasets: its filters, masks and budgets.
  Names demands(const Names& of_datasets) const;
  /// What the server may be told of a failure.
  std::string shared(const std::string& cause) const;
};

}  // namespace muster
