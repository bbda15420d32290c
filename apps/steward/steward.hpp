#pragma once

#include "site/approval/job_request.hpp"
#include "steward/audit_views.hpp"
#include "steward/job_review.hpp"

namespace muster::cli {

/// What a site's owner can see and decide, for the commands and for the site's page. It works on the site's files
/// alone.
class Steward {
 public:
  /// An empty `settings` stands for the defaults. Throws InputError unless the kit is a site's.
  Steward(const std::filesystem::path& kit, std::filesystem::path workspace, std::filesystem::path settings);

  const Kit& kit() const { return kit_; }
  const std::filesystem::path& workspace() const { return workspace_; }
  SiteConfig config() const { return SiteConfig::load(settings_); }

  /// Reads the audit log. A site that has never run has an empty one.
  AuditTrail read_log(const std::function<void(const Json& record)>& visit) const;
  /// The jobs that the log knows, oldest first, each as outflow_json() with its `state`: waiting, approved, rejected,
  /// running, left, ended or withdrawn. One that the server still offers has its `request` too.
  Json jobs(const Outflow& log);
  /// One of the files of a job that the server offers, for reading. Throws InputError for a large one.
  std::string read_file(const std::string& job, const std::string& path) const;

  struct Decision {
    std::string job;
    std::string reason;
    /// For an approval.
    std::string until;
    /// Unless it is empty, the digest of the request as the owner has seen it, or at least its first 12 characters.
    std::string digest;
  };
  /// Each returns what to tell the owner, or throws InputError.
  std::string approve(const Decision& decision);
  std::string reject(const Decision& decision) const;
  std::string leave(const Decision& decision) const;

 private:
  /// Checks its signatures again, since one may have been revoked since it came.
  OpenedBundle offered(const std::string& job) const;
  /// Its present digest. Throws InputError if the decision is about another.
  std::string digest_for(const Decision& decision) const;
  const Json& request_json(const std::string& job);
  std::string state_of(const JobOutflow& job, const Json& request) const;

  Kit kit_;
  std::filesystem::path workspace_;
  std::filesystem::path settings_;
  /// By job: a digest of the signed job and the settings, and what they gave. Working that out builds components.
  std::map<std::string, std::pair<std::string, Json>> requests_;
};

}  // namespace muster::cli
