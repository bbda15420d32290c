#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "terminal/json_output.hpp"

namespace muster::cli {

/// What reading a workspace's audit files has shown of the files themselves.
struct AuditTrail {
  std::size_t records = 0;
  /// Those from release 1, which have no chain, so that an edit among them would not show.
  std::size_t unchained = 0;
  /// The digest of the last line. Whoever keeps it elsewhere can tell later that nothing up to there has changed.
  std::string seal;
  /// Each edit or gap, in a sentence. Only the first hundred are listed.
  std::vector<std::string> faults;
  /// What is odd, and no sign of an edit.
  std::vector<std::string> notes;
};

/// Calls `visit` for each record, oldest first, and holds each against the line before it. `earlier_seal`, unless it is
/// empty, must be the digest of one of the lines. Throws InputError if there is no log, or it is of a later Muster.
AuditTrail read_audit_trail(const std::filesystem::path& workspace, const std::string& earlier_seal,
                            const std::function<void(const Json& record)>& visit);

/// A record's value. Since the log may have been edited, one that is absent or of another type is empty, or 0.
std::string text_in(const Json& record, const char* key);
std::int64_t count_in(const Json& record, const char* key);

}  // namespace muster::cli
