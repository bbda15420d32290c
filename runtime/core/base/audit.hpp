#pragma once

#include <filesystem>
#include <string>

#include <muster/payload.hpp>

#include "core/base/file.hpp"

namespace muster {

/// A workspace's audit.jsonl, which only grows. Threads and processes may share it, since each line is one write.
class AuditLog {
 public:
  explicit AuditLog(const std::filesystem::path& workspace) : file_(File::appending(workspace / "audit.jsonl")) {}

  /// Throws Error if the line cannot be written.
  void record(const std::string& who, const std::string& action, const std::string& outcome,
              const Metadata& details = {}) const;

 private:
  File file_;
};

}  // namespace muster
