#pragma once

#include <string>
#include <vector>

#include "client/channel.hpp"
#include "core/job/job_spec.hpp"
#include "wire/bundle.hpp"

namespace muster {

/// The site's policy forbids something. The reason reaches the submitter, whatever `share_errors` says.
class PolicyRefusal : public FatalError {
 public:
  using FatalError::FatalError;
};

struct Budget {
  double epsilon;
  double delta;
  /// Whether epsilon is for one record, rather than for the whole dataset.
  bool by_record = false;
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

/// One dataset's entry in `dataset_rules`. These hold on top of the site's own lists.
struct DatasetRules {
  std::vector<std::string> submitters{"*"};
  std::vector<std::string> orgs{"*"};
  /// Unset allows all.
  std::optional<std::set<ReleaseKind>> releases;
};

enum class ErrorSharing { cause, none, full };

/// What `policy` in site.yml allows, apart from code and filters. The lists hold names or globs.
struct SitePolicy {
  using Names = std::vector<std::string>;

  /// `profile: clinical`, which changes the defaults of other keys.
  bool clinical = false;
  bool manual_approval = false;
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
  bool share_local_models = false;
  std::size_t min_count = 5;
  std::optional<MaskDemand> require_secure_aggregation;
  Budgets privacy_budget;
  std::map<std::string, DatasetRules> dataset_rules;
  /// The submitter of the job in hand, and then the signer of each retune. With none, no dataset's rules refuse them.
  std::vector<Identity> signers;
  /// Whether the site is external in that job, and so takes no task that is only for training.
  bool only_scores = false;
  /// The digests of the entries of `task_result_filters`.
  Names imposed_filters;

  static SitePolicy read(Options& policy);

  // These throw PolicyRefusal.
  /// `role` names the signer in the refusal.
  void check_signer(const Identity& signer, const std::string& role = "its submitter") const;
  /// Of a job whose signatures have been verified, and of its retunes.
  void check_signers(const OpenedBundle& job) const;
  /// What can be told from job.yml. The rest is checked as the job runs.
  void check_job(const JobSpec& job, const std::string& site) const;
  void check_task(const std::string& task) const;
  void check_dataset(const std::string& dataset) const;
  void check_release(const std::string& dataset, ReleaseKind kind, const std::string& task) const;

  bool allows_dataset(const std::string& dataset) const;
  /// A word for each protection that it asks of what is made from these datasets: its filters, masks and budgets.
  Names demands(const Names& of_datasets) const;
  /// What the server may be told of a failure.
  std::string shared(const std::string& cause) const;

 private:
  /// Why the job in hand may not read the dataset. Empty if it may.
  std::string objection_to(const std::string& dataset) const;
};

/// A job's submitter, and then the signer of each retune.
std::vector<Identity> signers_of(const OpenedBundle& job);

}  // namespace muster
