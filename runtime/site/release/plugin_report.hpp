#pragma once

#include <map>
#include <set>

#include "core/base/audit.hpp"
#include "core/plugins/job_plugins.hpp"
#include "wire/messages.pb.h"

namespace muster {

/// What a worker tells the server of the plugins that its sites run a job with: names, versions and digests.
class PluginReport {
 public:
  /// A simulated site has no audit log.
  PluginReport(const JobSpec& job, std::string id, const AuditLog* audit)
      : job_(job), id_(std::move(id)), audit_(audit) {}

  /// `own` are the types of the site's own components. Throws PolicyRefusal if it lacks a version that the job needs.
  void add(const std::string& site, const Catalog& catalog, const std::set<std::string>& own);
  std::vector<proto::PluginUse> uses() const;

 private:
  const JobSpec& job_;
  const std::string id_;
  const AuditLog* audit_;
  /// Sites with the same builds share an entry.
  std::map<std::string, proto::PluginUse> uses_;
};

}  // namespace muster
