#pragma once

#include <map>
#include <string>

#include "core/job/job_spec.hpp"
#include "site/site_policy.hpp"

namespace muster {

/// Decides whom a site's result may be summed with under masks. A sum hides a result only among others that are as
/// unknown as it is, so a site that requires masks wants enough peers that it accepts, all doing the same work.
class PeerRules {
 public:
  PeerRules(const SitePolicy& policy, const JobSpec& job, std::string site, Catalog& catalog);

  /// Throws PolicyRefusal if the signed job shows that a sum could not satisfy the policy.
  void check_job() const;
  /// Whether a peer counts toward least(). Throws Error if it must not be in the task's sum at all.
  bool counts(const std::string& task, const std::string& peer, const Identity& certified) const;
  /// How many sites must count in a sum of the controller, this one included. 0 if the site does not require masks.
  std::size_t least(int controller) const;

 private:
  /// The executor that takes the task at a site, and all of the job's filters there: a filter hears the events of
  /// every task, and can change any of them.
  std::vector<std::string> recipe(const std::string& task, const std::string& site) const;
  void require_alike(const std::string& task, const std::string& peer) const;

  const std::optional<MaskDemand>& demand_;
  const JobSpec& job_;
  const std::string site_;
  std::map<const ComponentEntry*, std::string> recipes_;
};

}  // namespace muster
