#pragma once

#include <filesystem>
#include <mutex>
#include <string>

#include <muster/payload.hpp>

#include "core/base/file.hpp"
#include "core/base/machine_fault.hpp"

namespace muster {

/// A workspace's audit.jsonl, which only grows. Threads and processes may share it. It can be renamed away at any time.
class AuditLog {
 public:
  explicit AuditLog(const std::filesystem::path& workspace);

  const Anchor& workspace() const { return workspace_; }

  /// Throws Error if the line cannot be written whole, or the workspace is no longer the same.
  void record(const std::string& who, const std::string& action, const std::string& outcome,
              const Metadata& details = {}) const;

 private:
  /// Whether the file, which has this size, ends in the middle of a line.
  bool is_torn(std::size_t size) const;

  std::filesystem::path path_;
  Anchor workspace_;
  mutable std::mutex mutex_;
  mutable File file_;
  /// Of the open file, as this object has last left it.
  mutable FileStatus known_;
};

}  // namespace muster
