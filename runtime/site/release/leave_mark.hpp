#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace muster {

/// A file in a job's folder, which says that the site's owner has taken the site out of that job, for good. A command
/// writes it, and the agent and the worker each look for it, so it needs neither them nor the server to be running.
class LeaveMark {
 public:
  LeaveMark(const std::filesystem::path& workspace, const std::string& job)
      : file_(workspace / "jobs" / job / "left") {}

  /// Returns once it is on the disk. `reason` is the owner's own words for the submitter, and may be empty.
  void write(const std::string& reason) const;
  /// What the server is told. Nothing unless the site has left.
  std::optional<std::string> cause() const;

 private:
  std::filesystem::path file_;
};

}  // namespace muster
