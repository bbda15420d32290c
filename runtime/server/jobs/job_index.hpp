#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "server/jobs/job_run.hpp"

namespace muster {

/// Finds a job for a site's request. The scheduler holds its own lock while it writes to the database, and sites must
/// not wait for that. Safe from any thread.
class JobIndex {
 public:
  struct Entry {
    /// Null if there is no such job.
    std::shared_ptr<JobArchive> archive;
    /// Null unless the job is running.
    std::shared_ptr<JobRun> run;
  };

  Entry find(const std::string& id) const {
    const std::scoped_lock lock(mutex_);
    const auto found = entries_.find(id);
    return found == entries_.end() ? Entry() : found->second;
  }

  void put(const std::string& id, Entry entry) {
    const std::scoped_lock lock(mutex_);
    entries_[id] = std::move(entry);
  }

  void erase(const std::string& id) {
    const std::scoped_lock lock(mutex_);
    entries_.erase(id);
  }

 private:
  mutable std::mutex mutex_;
  std::map<std::string, Entry> entries_;
};

}  // namespace muster
