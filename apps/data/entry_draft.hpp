#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace muster::cli {

struct DraftRequest {
  std::filesystem::path file;
  /// Empty for none.
  std::filesystem::path job;
  /// Options of the file's format, as in encoding=windows-1252.
  std::vector<std::string> overrides;
};

/// A site.yml for an export, with what was found in each column as comments. Throws InputError.
std::string draft_entry(const DraftRequest& request);

}  // namespace muster::cli
