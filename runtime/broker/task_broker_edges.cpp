// The broker's part in edges: it hands an edge the assignments of all sites below it, and at an edge holds those
// that came from above.

#include "broker/task_broker.hpp"
#include "wire/routes.hpp"

namespace muster {

proto::RelayedAssignments TaskBroker::gather_assignments(const std::string& edge,
                                                         const std::set<std::uint64_t>& holding) {
  proto::RelayedAssignments reply;
  reply.set_over(closed_.has_value());
  reply.set_wants_attendance(!closed_ && !attended_.contains(edge));
  for (const std::uint64_t id : holding)
    if (closed_ || board_.find(id) == nullptr) reply.add_withdrawn(id);
  if (closed_) return reply;
  for (const auto& [site, assignment] : spared_)
    if (holding.contains(assignment.id)) reply.add_spared(assignment.id);
  std::set<std::uint64_t> fresh;
  for (const std::string& agent : roster_.carried_by(edge))
    std::ranges::copy_if(board_.open_for(agent), std::inserter(fresh, fresh.end()), [&](std::uint64_t id) {
      const Assignment& open = *board_.find(id);
      return !holding.contains(id) && (open.fetched || !open.places || !roster_.lost(open.site));
    });
  const auto task = fresh.empty() ? nullptr : board_.find(*fresh.begin())->task;
  for (const std::uint64_t id : fresh)
    if (const Assignment* open = board_.find(id); open != nullptr && open->task == task)
      address(*reply.add_assignments(), board_.hand_over(id));
  if (task) *reply.mutable_task() = task->message;
  return reply;
}

Outgoing TaskBroker::assignments(const std::string& edge, const proto::AssignmentsRequest& request,
                                 const Incoming& message, const std::stop_token& stop) {
  const std::set holding(request.holding().begin(), request.holding().end());
  std::unique_lock lock(mutex_);
  proto::RelayedAssignments reply;
  for (const Instant end = Clock::now() + hold_for(request.fetch().hold_ms());;) {
    if (!assignments_news_.wait_until(lock, stop, end, [this] { return posting_ == 0; }) || message.abandoned()) break;
    const std::uint64_t seen = assignments_version_;
    reply = gather_assignments(edge, holding);
    if (reply.ByteSizeLong() > 0 ||
        !assignments_news_.wait_until(lock, stop, end, [&] { return assignments_version_ != seen; }))
      break;
  }
  if (reply.assignments().empty()) return {reply.SerializeAsString()};
  ++traffic_.fetches;
  Blob tensors =
      tensors_for(request.fetch(), *board_.find(reply.assignments(0).assignment())->task, *reply.mutable_task());
  return {reply.SerializeAsString(), std::move(tensors)};
}

void TaskBroker::attend(const std::string& edge, const std::vector<std::string>& joined, const PluginUses& plugins,
                        const std::set<std::string>& external) {
  const std::scoped_lock lock(mutex_);
  attended_.insert(edge);
  for (const std::string& agent : joined) {
    if (!attendance_.invited.contains(agent)) continue;
    if (plugins.by_agent.contains(agent)) note_plugins(agent, plugins.by_agent.at(agent));
    join(agent, external);
  }
  assignments_changed();
}

void TaskBroker::assignments_changed() {
  ++assignments_version_;
  if (posting_ == 0) assignments_news_.notify_all();
}

TaskBroker::Posting::Posting(TaskBroker& broker) : broker_(broker) {
  const std::scoped_lock lock(broker_.mutex_);
  ++broker_.posting_;
}

TaskBroker::Posting::~Posting() {
  const std::scoped_lock lock(broker_.mutex_);
  if (--broker_.posting_ == 0) broker_.assignments_news_.notify_all();
}

std::vector<Arrival> TaskBroker::take_relayed(Instant deadline, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  news_.wait_until(lock, stop, deadline, [this] { return !relayed_.empty(); });
  return std::exchange(relayed_, {});
}

void TaskBroker::relay(const std::vector<Arrival>& arrivals) {
  const std::scoped_lock lock(mutex_);
  relayed_.insert(relayed_.end(), arrivals.begin(), arrivals.end());
  news_.notify_all();
}

void TaskBroker::admit(const std::string& agent) {
  const std::scoped_lock lock(mutex_);
  attendance_.invited.insert(agent);
}

std::string TaskBroker::site_of(std::uint64_t id) {
  const std::scoped_lock lock(mutex_);
  const Assignment* assignment = board_.find(id);
  return assignment != nullptr ? assignment->site : "";
}

void TaskBroker::abort_at(const std::string& site, std::uint64_t origin) {
  const std::scoped_lock lock(mutex_);
  for (const std::uint64_t id : board_.open_for(roster_.agent_of(site)))
    if (const Assignment& open = *board_.find(id); open.site == site && (open.origin == origin || open.origin == 0))
      send_abort(open);
}

}  // namespace muster
