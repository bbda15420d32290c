#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "store/sql.hpp"
#include "store/store.hpp"

// A backup is one SQLite file, with a store's tables and the files of its jobs.

namespace muster {

/// Where a job stands.
struct JobPosition {
  std::string name;
  proto::JobRecord::State state = proto::JobRecord::QUEUED;
  std::int64_t round = 0;
};

/// Of each job in a store's tables, by id.
std::map<std::string, JobPosition> positions_in(Sql& store);

/// A store that a server may be using.
struct BackupSource {
  Sql& store;
  /// The statement that begins a transaction in which all reads see one moment.
  const char* begin;
  /// The folder that has `jobs`.
  std::filesystem::path folder;
  std::filesystem::path audit_log;
  /// Tells one federation from another.
  std::string project;
};

/// Copies each job as it was at one of its commits. The file appears whole or not at all. Returns a warning for each
/// job whose last model is missing.
std::vector<std::string> write_backup(const BackupSource& source, const std::filesystem::path& file);

class Backup {
 public:
  /// Throws InputError unless the file is a backup of this project.
  Backup(const std::filesystem::path& file, const std::string& project);

  /// Seconds since 1970.
  std::int64_t time() const { return time_; }
  std::map<std::string, JobPosition> positions() const { return positions_in(*sql_); }
  /// Makes the empty `folder` a server's workspace. The revocations and the disabled sites of `later`, if any, stay.
  void unpack(const std::filesystem::path& folder, Sql* later) const;

 private:
  std::unique_ptr<Sql> sql_;
  std::int64_t time_ = 0;
};

}  // namespace muster
