#pragma once

#include "core/base/audit.hpp"
#include "core/base/log.hpp"

namespace muster {

/// A server's audit log. What cannot be written goes to the other log, so that a full disk does not stop a download.
class Auditor {
 public:
  Auditor(const std::filesystem::path& workspace, Log log) : file_(workspace), log_(std::move(log)) {}

  const Anchor& workspace() const { return file_.workspace(); }

  void record(const std::string& who, const std::string& action, const std::string& outcome,
              const Metadata& details = {}) const {
    try {
      file_.record(who, action, outcome, details);
    } catch (const Error& error) {
      log_.error("{} by {} ({}) is not audited: {}", action, who, outcome, error.what());
    }
  }

 private:
  AuditLog file_;
  Log log_;
};

}  // namespace muster
