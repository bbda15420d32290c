#include "rounds/round_signals.hpp"

#include <fmt/ranges.h>

#include <muster/text.hpp>

namespace muster {

void RoundSignals::raise(std::optional<std::string>& error, const std::string& cause) {
  if (const std::scoped_lock lock(mutex_); !error) error = cause;
  broker_.wake();
}

std::optional<std::string> RoundSignals::take_task_error() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(task_error_, std::nullopt);
}

std::optional<std::string> RoundSignals::system_error() const {
  const std::scoped_lock lock(mutex_);
  return system_error_;
}

void RoundSignals::set_waiting(std::string reason) {
  const std::scoped_lock lock(mutex_);
  waiting_ = std::move(reason);
}

std::string RoundSignals::waiting_for() const {
  std::map<std::string, std::vector<std::string>> by_task;
  for (const SiteActivity& activity : broker_.activity()) {
    const bool lost = roster_.lost(activity.site) && roster_.version_conflict(activity.site).empty();
    const char* note = roster_.disabled(activity.site) ? " (disabled, until `muster site enable`)"
                       : lost                          ? " (lost)"
                                                       : "";
    by_task[describe(activity.task)].push_back(activity.site + note);
  }
  std::vector<std::string> parts;
  parts.reserve(by_task.size());
  for (const auto& [task, sites] : by_task)
    parts.push_back(fmt::format("waiting for {} to finish {}", list_names(sites), task));
  if (const std::scoped_lock lock(mutex_); parts.empty() && !waiting_.empty()) parts.push_back(waiting_);
  for (const std::string& agent : broker_.attendance().outdated)
    parts.push_back(agent + " needs an upgrade: one of its installed plugins must be built again");
  return fmt::to_string(fmt::join(parts, "; "));
}

}  // namespace muster
