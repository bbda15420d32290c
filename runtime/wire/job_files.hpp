#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "wire/file_set.hpp"

// Which files of its folder a job carries: job.yml, the files that it names, scripts/, plugins/, and what `include`
// lists. That follows from the YAML alone, so every machine finds the same files without running any of the job's code.
namespace muster {

/// Counts a job's files as they come, so that one past a limit is refused before it is read.
class JobLimits {
 public:
  /// Throws InputError.
  void add(std::size_t size);

 private:
  std::size_t files_ = 0;
  std::size_t bytes_ = 0;
};

struct JobFiles {
  /// With their digests.
  FileSet carried;
  /// The other files, and folders with a slash, but for hidden ones.
  std::vector<std::string> left_behind;
};

/// `overrides` are the job's `--set` assignments. Throws InputError for a link, a kit or a private key among the files
/// that it carries, for an entry of `include` that fits none, and past the limits.
JobFiles read_job_folder(const std::filesystem::path& folder, const std::vector<std::string>& overrides = {});

/// All that any `--set` could make the job carry: its files but for hidden ones and other commands' output.
FileSet read_whole_job_folder(const std::filesystem::path& folder);

/// Throws InputError if one of these files of the folder belongs to a kit or holds a private key.
void refuse_secrets(const std::filesystem::path& folder, const proto::FileList& files);

/// `muster site inspect` leaves a file of this name in the folder that it writes.
inline constexpr const char* inspected_mark = ".inspected";
void mark_as_inspected(const std::filesystem::path& folder);

}  // namespace muster
