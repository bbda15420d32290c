#pragma once

#include <filesystem>
#include <set>

#include "client/file_cache.hpp"
#include "core/base/audit.hpp"
#include "wire/bundle.hpp"

namespace muster {

/// The jobs in a site's workspace, from when they arrive until the site forgets them. Forgetting never touches the
/// privacy ledger or the audit log. Threads and processes may share the workspace.
class KeptJobs {
 public:
  explicit KeptJobs(std::filesystem::path workspace) : workspace_(std::move(workspace)) {}

  FileCache cache() const { return FileCache(workspace_ / "cache"); }
  std::filesystem::path folder_of(const std::string& job) const { return workspace_ / "jobs" / job; }
  std::filesystem::path result_of(const std::string& job) const { return workspace_ / "results" / job; }
  std::vector<std::string> all() const;

  /// Notes which files and earlier jobs a job needs. Throws PolicyRefusal if it, or the job that it goes on from, has
  /// been forgotten or left. If the job had ended, as before the server was restored, its result is moved to the path
  /// returned.
  std::filesystem::path admit(const OpenedBundle& job) const;
  /// Says that there is no more to ask the server about the job.
  void mark_ended(const std::string& job) const;
  bool has_ended(const std::string& job) const;

  /// Takes the site out of the job and of the clones that go on from it, and returns them all. Throws InputError unless
  /// the job has come here, or if the site has left it already.
  std::vector<std::string> leave(const std::string& job, const std::string& reason, const AuditLog& audit,
                                 const std::string& who) const;

  /// Removes a job's files, state and result. Throws InputError unless it has ended, and no job that runs goes on from
  /// it.
  void forget(const std::string& job, const AuditLog& audit, const std::string& who) const;
  /// Forgets each job that ended longer ago than `age`, unless one that runs goes on from it.
  void forget_older_than(Duration age, const AuditLog& audit, const std::string& who) const;
  /// Removes what a kill has left behind. No agent may be running.
  void sweep() const;

 private:
  std::set<std::string> forgotten() const;
  /// Throws InputError unless the job has a folder here.
  void require(const std::string& job) const;
  /// The digests and the ids that the jobs need. One that has ended needs no earlier job.
  std::set<std::string> needed() const;
  void remove(const std::vector<std::string>& jobs, const AuditLog& audit, const std::string& who) const;

  std::filesystem::path workspace_;
};

}  // namespace muster
