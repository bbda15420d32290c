#include "site/release/leave_mark.hpp"

#include <muster/error.hpp>

#include "core/base/file.hpp"

namespace muster {
namespace {

constexpr std::string_view leave_format = "format 1\n";

}  // namespace

void LeaveMark::write(const std::string& reason) const { write_file(file_, std::string(leave_format) + reason, 0600); }

std::optional<std::string> LeaveMark::cause() const {
  if (!FileStatus::of(file_)) return std::nullopt;
  std::string reason;
  try {
    reason = read_text(file_);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the mark holds even if its reason cannot be read
  }
  reason.erase(0, reason.starts_with(leave_format) ? leave_format.size() : reason.size());
  return reason.empty() ? "its owner has decided so" : "its owner says: " + reason;
}

}  // namespace muster
