#pragma once

#include <string>

#include "client/client.hpp"
#include "core/base/audit.hpp"
#include "site/site_policy.hpp"

namespace muster {

/// Says that `site` leaves the job because of the exception being handled. An empty name stands for all of the
/// sender's.
proto::Report leave_for_error(const std::string& site);

/// What the exception being handled may tell the server under `share_errors: cause`.
std::string cause_without_data();

/// Only the worker knows which secrets its components have been given, so it does this before the agent has the report.
void hide_secrets(proto::Report& report);

/// The agent's half of the one way out. All that a job tells the server apart from its results is a report: points, log
/// lines, answers to side messages, and why a site or its worker has stopped.
class ReportRelease {
 public:
  /// A simulated site has no audit log.
  ReportRelease(std::string job, const AuditLog* audit, Log log)
      : job_(std::move(job)), audit_(audit), log_(std::move(log)) {}

  /// Until this is called, no cause of an error is shared.
  void use(SitePolicy policy) { policy_ = std::move(policy); }
  /// Takes out what the policy holds back, and lists the rest in the audit log. Returns whether it may leave.
  bool clear(proto::Report& report, const std::string& sender) const;
  /// Clears it, and tries to send it: once, or with `retry` until that succeeds or `stop` is requested.
  void send(Client& client, proto::Report report, std::optional<Duration> retry, const std::stop_token& stop) const;

 private:
  const std::string job_;
  const AuditLog* audit_;
  const Log log_;
  /// Nothing while site.yml cannot be read.
  std::optional<SitePolicy> policy_;
};

}  // namespace muster
