#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <set>

#include "core/base/audit.hpp"
#include "wire/bundle.hpp"

namespace muster {

/// What an approval is for: the signed job, with those of its retunes that change what is read or released. `files` is
/// the job's folder. Throws InputError if its job.yml cannot be read.
std::string terms_digest(const OpenedBundle& job, const std::filesystem::path& files);

/// Begins the cause that a site gives for a job, or a retune, that its owner has rejected.
inline constexpr const char* rejection_words = "its owner has rejected it";

/// What a site's owner has said of one job.
struct Decisions {
  /// Both by terms_digest(). A rejection has the owner's reason, which may be empty.
  std::set<std::string> approved;
  std::map<std::string, std::string> rejected;
  /// The last day of the approval, as in "2027-06-30". It ends at midnight in UTC. Empty for none.
  std::string until;

  bool has_lapsed() const;
  bool allow(const std::string& digest) const { return approved.contains(digest) && !has_lapsed(); }
  /// What the server is told of a rejection. Nothing unless these terms are rejected.
  std::optional<std::string> rejection(const std::string& digest) const;
  /// The same for an approval that has lapsed.
  std::optional<std::string> lapse() const;
};

/// A job that the server has offered to a site whose owner approves each one: a folder of the workspace with the signed
/// job, a copy of its files for reading, and the decisions. The agent writes the first two and commands the last, so a
/// decision needs neither the agent nor the server to be running.
class JobRequest {
 public:
  /// Throws InputError if `job` is no job's id.
  JobRequest(const std::filesystem::path& workspace, const std::string& job);
  /// The ids of those in a workspace.
  static std::vector<std::string> all_in(const std::filesystem::path& workspace);

  const std::filesystem::path& folder() const { return folder_; }
  std::filesystem::path files() const { return folder_ / "job"; }
  /// The signed job with its retunes so far. Nothing unless the server still offers it.
  std::optional<proto::Bundle> bundle() const;
  /// Call it once the files are there.
  void open(const proto::Bundle& bundle) const;
  /// Removes all but the decisions.
  void close() const;

  Decisions decisions() const;
  /// Both are audited before they hold. An empty `until` keeps an end date that has yet to come.
  Decisions approve(const std::string& digest, const std::string& reason, const std::string& until,
                    const AuditLog& audit, const std::string& who) const;
  /// Throws InputError if the site has approved these terms and been given the job, which it can then only leave.
  void reject(const std::string& digest, const std::string& reason, const AuditLog& audit,
              const std::string& who) const;

 private:
  void save(const Decisions& decisions) const;

  std::filesystem::path workspace_;
  std::string job_;
  std::filesystem::path folder_;
};

}  // namespace muster
