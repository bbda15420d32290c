#pragma once

#include <map>
#include <set>
#include <string>

namespace muster {

/// Where one job, with its retunes so far, stands at the sites whose owners approve each job. It has only those that
/// are not ready for it.
struct Consent {
  std::set<std::string> awaited;
  /// Each with its cause.
  std::map<std::string, std::string> rejected;

  bool lacks(const std::string& site) const { return awaited.contains(site) || rejected.contains(site); }
  /// As in "site-1 has yet to approve it". Empty if no site is awaited.
  std::string describe_awaited() const;
  /// As in "site-2 will not run it: its owner has rejected it". Empty if none has.
  std::string describe_rejected() const;
};

}  // namespace muster
