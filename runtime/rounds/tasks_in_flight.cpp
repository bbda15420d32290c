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
  if (const auto own = async_.find(entry.mapped().site); own != async_.end() && own->second == id) {
    async_.erase(own);
    held_.remove_if([id](const Arrival& arrival) { return arrival.assignment.id == id; });
  }
}

void TasksInFlight::add_async(std::uint64_t id, const std::string& site, const PostedTask& task) {
  entries_[id] = {.site = site,
                  .state_prefix = state_prefix(task.info.controller, task.info.round),
                  .controller = task.info.controller};
  late_.emplace(site, id);
  async_[site] = id;
}

bool TasksInFlight::hold(const Arrival& arrival) {
  const auto own = async_.find(arrival.assignment.site);
  if (own == async_.end() || own->second != arrival.assignment.id) return false;
  held_.push_back(arrival);
  return true;
}

std::optional<Arrival> TasksInFlight::take_held(const std::string& site) {
  const auto found =
      std::ranges::find_if(held_, [&](const Arrival& one) { return site.empty() || one.assignment.site == site; });
  if (found == held_.end()) return std::nullopt;
  Arrival arrival = *found;
  erase(arrival.assignment.id);
  return arrival;
}

std::vector<std::string> TasksInFlight::owing() const {
  const auto sites = std::views::keys(async_);
  return {sites.begin(), sites.end()};
}

void TasksInFlight::drop_async(std::optional<int> but_for) {
  for (const auto& [site, id] : std::map(async_)) {
    if (entries_.at(id).controller == but_for) continue;
    broker_.drop(id);
    erase(id);
  }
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
