#include "broker/task_board.hpp"

#include <algorithm>

#include <fmt/format.h>

namespace muster {

std::uint64_t TaskBoard::post(Assignment assignment) {
  const std::uint64_t id = assignment.id = next_id_++;
  if (assignment.places && *assignment.places == 0) {
    ++turned_away_;
    return id;
  }
  queues_[assignment.agent].insert(id);
  by_site_.emplace(assignment.site, id);
  open_.emplace(id, std::move(assignment));
  return id;
}

bool TaskBoard::has_work(const std::string& agent) const { return queues_.contains(agent); }

const Assignment* TaskBoard::fetch(const std::string& agent) {
  const auto queue = queues_.find(agent);
  return queue == queues_.end() ? nullptr : &hand_over(*queue->second.begin());
}

const Assignment& TaskBoard::hand_over(std::uint64_t id) {
  Assignment& assignment = open_.at(id);
  if (!std::exchange(assignment.fetched, true) && assignment.places && --*assignment.places == 0) {
    std::vector<std::uint64_t> rivals;
    for (const auto& [rival, other] : open_)
      if (other.places == assignment.places && !other.fetched) rivals.push_back(rival);
    for (const std::uint64_t rival : rivals) remove(rival);
    turned_away_ += rivals.size();
  }
  return assignment;
}

Objection TaskBoard::objection(const std::string& agent, const proto::Result& result) const {
  const auto found = open_.find(result.assignment());
  if (found == open_.end()) {
    const auto recent = answered_.find(agent);
    if (recent != answered_.end() && std::ranges::find(recent->second, result.assignment()) != recent->second.end())
      return {"repeat", "it repeats a result that has already arrived"};
    return {"stale", fmt::format("it is stale: its task of round {} is no longer open", result.round())};
  }
  const Assignment& assignment = found->second;
  if (assignment.agent != agent || assignment.site != result.site() || !assignment.fetched)
    return {"wrong_site", fmt::format("its task was not given to {}", agent)};
  if (result.contributors_size() != 1 || result.contributors(0) != assignment.site)
    return {"wrong_site", fmt::format("{} must be its only contributor", assignment.site)};
  if (result.round() != assignment.task->info.round)
    return {"stale", fmt::format("it is stale: it is for round {}, but its task is of round {}", result.round(),
                                 assignment.task->info.round)};
  return {};
}

Assignment TaskBoard::answer(std::uint64_t id) {
  Assignment assignment = remove(id);
  std::deque<std::uint64_t>& recent = answered_[assignment.agent];
  if (recent.size() == 8) recent.pop_front();
  recent.push_back(id);
  return assignment;
}

std::optional<Assignment> TaskBoard::withdraw(std::uint64_t id) {
  Assignment* assignment = find(id);
  if (assignment == nullptr) return std::nullopt;
  // A site takes its tasks in order, so one that owes a late result has not begun this one. Only its edge has fetched
  // it.
  const auto is_owed = [&](std::uint64_t other) { return other != id && open_.at(other).late; };
  if (assignment->fetched && assignment->task->collect_late &&
      std::ranges::none_of(open_at(assignment->site), is_owed)) {
    assignment->late = true;
    return std::nullopt;
  }
  Assignment removed = remove(id);
  return removed.fetched ? std::optional(std::move(removed)) : std::nullopt;
}

Assignment* TaskBoard::find(std::uint64_t id) {
  const auto found = open_.find(id);
  return found == open_.end() ? nullptr : &found->second;
}

std::vector<std::uint64_t> TaskBoard::open_for(const std::string& agent) const {
  const auto queue = queues_.find(agent);
  return queue == queues_.end() ? std::vector<std::uint64_t>()
                                : std::vector(queue->second.begin(), queue->second.end());
}

std::vector<std::uint64_t> TaskBoard::open_at(const std::string& site) const {
  std::vector<std::uint64_t> ids;
  for (auto entry = by_site_.lower_bound({site, 0}); entry != by_site_.end() && entry->first == site; ++entry)
    ids.push_back(entry->second);
  return ids;
}

Assignment TaskBoard::remove(std::uint64_t id) {
  Assignment assignment = std::move(open_.at(id));
  open_.erase(id);
  by_site_.erase({assignment.site, id});
  const auto queue = queues_.find(assignment.agent);
  queue->second.erase(id);
  if (queue->second.empty()) queues_.erase(queue);
  return assignment;
}

}  // namespace muster
