#include "core/base/audit.hpp"

#include <nlohmann/json.hpp>

#include "core/base/clock.hpp"
#include "core/base/log.hpp"

namespace muster {
namespace {

constexpr int audit_format = 1;

}  // namespace

void AuditLog::record(const std::string& who, const std::string& action, const std::string& outcome,
                      const Metadata& details) const {
  using Json = nlohmann::ordered_json;
  Json entry{{"format", audit_format},
             {"time", format_time(unix_time())},
             {"who", who},
             {"action", action},
             {"outcome", outcome}};
  for (const auto& [key, value] : details) std::visit([&](const auto& held) { entry[key] = held; }, value);
  const std::string line = entry.dump(-1, ' ', true, Json::error_handler_t::replace) + "\n";
  file_.write(0, std::as_bytes(std::span(line)));
}

}  // namespace muster
