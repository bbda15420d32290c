#include "core/base/audit.hpp"

#include <nlohmann/json.hpp>

#include "core/base/clock.hpp"
#include "core/base/log.hpp"

namespace muster {
namespace {

constexpr int audit_format = 1;

}  // namespace

AuditLog::AuditLog(const std::filesystem::path& workspace)
    : path_(workspace / "audit.jsonl"), workspace_(workspace), file_(File::appending(path_)) {}

bool AuditLog::is_torn(std::size_t size) const {
  std::array last{std::byte{'\n'}};
  if (size > 0) file_.read(size - 1, last);
  return last[0] != std::byte{'\n'};
}

void AuditLog::record(const std::string& who, const std::string& action, const std::string& outcome,
                      const Metadata& details) const {
  using Json = nlohmann::ordered_json;
  Json entry{{"format", audit_format},
             {"time", format_time(unix_time())},
             {"who", who},
             {"action", action},
             {"outcome", outcome}};
  for (const auto& [key, value] : details) std::visit([&](const auto& held) { entry[key] = held; }, value);
  std::string line = entry.dump(-1, ' ', true, Json::error_handler_t::replace) + "\n";
  const std::scoped_lock lock(mutex_);
  auto now = FileStatus::of(path_);
  if (!now || now->identity != known_.identity) {
    workspace_.require();
    file_ = File::appending(path_);
    now = known_ = {FileStatus::of(path_).value_or(FileStatus()).identity, 0};
    now->size = file_.size();
  }
  // A loss of power can leave half a line, which must not spoil this one.
  if (now->size != known_.size && is_torn(now->size)) line.insert(0, "\n");
  try {
    file_.write(0, std::as_bytes(std::span(line)));
    known_.size = now->size + line.size();
  } catch (const Error&) {
    // Its own half line goes. That fails for a file that is append-only, whose next line then mends it.
    std::error_code ignored;
    if (const std::size_t size = file_.size(); size < now->size + line.size() && is_torn(size))
      resize_file(path_, now->size, ignored);
    known_.size = 0;
    throw;
  }
}

}  // namespace muster
