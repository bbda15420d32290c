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

/// Says that `site` leaves the job because of the exception being handled. An empty name stands for all of the
/// sender's.
proto::Report leave_for_error(const std::string& site);

struct Budget {
  double epsilon;
  double delta;
};
/// By dataset.
using Budgets = std::map<std::string, Budget>;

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
  bool require_secure_aggregation = false;
  Budgets privacy_budget;

  static SitePolicy read(Options& policy);

  // These throw PolicyRefusal.
  void check_signer(const Identity& signer) const;
  /// What can be told from job.yml. The rest is checked as the job runs.
  void check_job(const JobSpec& job, const std::string& site) const;
  void check_task(const std::string& task) const;
  void check_dataset(const std::string& dataset) const;

  /// What the server may be told of a failure.
  std::string shared(const std::string& cause) const;
};

}  // namespace muster
