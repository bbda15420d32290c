#pragma once

#include <filesystem>
#include <mutex>
#include <string>
#include <vector>

#include <muster/payload.hpp>

#include "core/base/file.hpp"
#include "core/base/machine_fault.hpp"

namespace muster {

/// From format 2 on, each line has the SHA-256 of the line before it, without its line break, as `previous`.
inline constexpr int audit_format = 2;

/// The workspace's audit.jsonl, after those that it has been renamed to, which go by age. Compressed ones are left out.
std::vector<std::filesystem::path> audit_files(const std::filesystem::path& workspace);

/// A workspace's audit.jsonl, which only grows. Threads and processes may share it. It can be renamed away at any time,
/// and the chain of lines then goes on in the new file.
class AuditLog {
 public:
  explicit AuditLog(const std::filesystem::path& workspace);

  const Anchor& workspace() const { return workspace_; }
  std::filesystem::path folder() const { return path_.parent_path(); }

  /// Throws Error if the line cannot be written whole, or the workspace is no longer the same.
  void record(const std::string& who, const std::string& action, const std::string& outcome,
              const Metadata& details = {}) const;

 private:
  /// Opens the file that now has the log's name, if that is another.
  void follow_rename() const;

  std::filesystem::path path_;
  Anchor workspace_;
  mutable std::mutex mutex_;
  mutable File file_;
  /// Of the open file, as this object has last left it.
  mutable FileStatus known_;
  /// The digest of the last line at that time.
  mutable std::optional<std::string> last_;
};

}  // namespace muster
