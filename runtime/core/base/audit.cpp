#include "core/base/audit.hpp"

#include <nlohmann/json.hpp>

#include "core/base/clock.hpp"
#include "core/base/log.hpp"

namespace muster {
namespace {

constexpr int audit_format = 1;

}  // namespace

AuditLog::AuditLog(const std::filesystem::path& workspace) : path_(workspace / "audit.jsonl"), workspace_(workspace) {
  File::appending(path_);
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
  workspace_.require();
  const File file = File::appending(path_);
  file.hold();
  const std::unique_ptr<const File, void (*)(const File*)> held(&file, [](const File* own) { own->release(); });
  const std::size_t size = file.size();
  // A loss of power can leave half a line, which must not spoil this one.
  std::array last{std::byte{'\n'}};
  if (size > 0) file.read(size - 1, last);
  if (last[0] != std::byte{'\n'}) line.insert(0, "\n");
  try {
    file.write(size, std::as_bytes(std::span(line)));
  } catch (const Error&) {
    // That fails for a file that is append-only, whose next line then mends it.
    std::error_code ignored;
    resize_file(path_, size, ignored);
    throw;
  }
}

}  // namespace muster
