#include "rounds/tasks_in_flight.hpp"

#include <ranges>

#include "wire/routes.hpp"

namespace muster {

TasksInFlight::~TasksInFlight() {
  for (const auto& [id, entry] : entries_) broker_.drop(id);
}

void TasksInFlight::add(std::uint64_t id, const std::string& site, const PostedTask& task, Listener& listener) {
  entries_[id] = {site, state_prefix(task.info.controller, task.info.round), task.collect_late, &listener};
}

void TasksInFlight::erase(std::uint64_t id) {
  const auto entry = entries_.extract(id);
  if (entry.mapped().listener == nullptr) late_.erase({entry.mapped().site, id});
}

void TasksInFlight::withdraw(std::uint64_t id) {
  const auto found = entries_.find(id);
  if (found == entries_.end() || found->second.listener == nullptr) return;
  broker_.withdraw(id);
  if (!found->second.collects_late || !broker_.is_open(id)) return erase(id);
  found->second.listener = nullptr;
  late_.emplace(found->second.site, id);
}

void TasksInFlight::end_attempt(bool committed) {
  const auto ids = std::views::keys(entries_);
  for (const std::uint64_t id : std::vector(ids.begin(), ids.end())) {
    withdraw(id);
    if (!entries_.contains(id) || !std::exchange(entries_.at(id).provisional, false) || committed) continue;
    broker_.drop(id);
    erase(id);
  }
}

std::optional<TasksInFlight::Listener*> TasksInFlight::take(std::uint64_t id) {
  const auto found = entries_.find(id);
  if (found == entries_.end()) return std::nullopt;
  Listener* listener = found->second.listener;
  erase(id);
  return listener;
}

std::vector<std::string> TasksInFlight::late_states(const std::string& site) const {
  std::vector<std::string> prefixes;
  for (auto late = late_.lower_bound({site, 0}); late != late_.end() && late->first == site; ++late)
    prefixes.push_back(entries_.at(late->second).state_prefix);
  return prefixes;
}

}  // namespace muster
