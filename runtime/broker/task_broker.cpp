#include "broker/task_broker.hpp"

#include <muster/text.hpp>

#include "core/base/digest.hpp"
#include "core/tensor/payload_codec.hpp"
#include "wire/routes.hpp"

namespace muster {
namespace {

/// A worker that is killed from outside costs its task nothing: the next one fetches it. The bound is for a task that
/// the system kills each time, for its memory.
constexpr int max_kills = 2;

}  // namespace

void TaskBroker::address(proto::Task& task, const Assignment& assignment) const {
  task.set_assignment(assignment.id);
  task.set_site(assignment.site);
  task.set_state(assignment.state);
  task.set_committed_state(assignment.committed_state);
  task.mutable_kept_states()->Assign(assignment.kept_states.begin(), assignment.kept_states.end());
  task.set_rerun(assignment.rerun);
  if (const std::string edge = roster_.participant_of(assignment.site); edge != assignment.site) task.set_via(edge);
}

TaskBroker::TaskBroker(std::string job, Roster& roster, const std::filesystem::path& spool_folder,
                       const ResultLimit& limit, Log log)
    : job_(std::move(job)),
      roster_(roster),
      limit_(limit),
      log_(std::move(log)),
      spool_(spool_folder),
      board_(random_id()) {}

Outgoing TaskBroker::fetch(const std::string& agent, const proto::Fetch& request, const Incoming& message,
                           const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  proto::FetchReply reply;
  if (!attendance_.invited.contains(agent)) {
    // After a restart, a worker can get here before its agent has been heard from. It waits its own interval.
    reply.mutable_try_again();
    return {reply.SerializeAsString()};
  }
  if (!request.plugins().empty()) note_plugins(agent, {request.plugins().begin(), request.plugins().end()});
  join(agent, {request.external().begin(), request.external().end()});
  held_[agent] = {Clock::now(), &message};
  const auto is_due_ahead = [&] {
    return !request.head_only() && ahead_for_.contains(agent) && ahead_for_.at(agent) &&
           request.have_digest() != ahead_->message.digest();
  };
  if (request.hold_ms() > 0)
    work_for_[agent].wait_for(lock, stop, hold_for(request.hold_ms()),
                              [&] { return closed_ || board_.has_work(agent) || is_due_ahead(); });
  if (const auto held = held_.find(agent); held != held_.end() && held->second.second == &message) held_.erase(held);
  // The held fetch of a site that has died must not take a task.
  const Assignment* assignment = closed_ || message.abandoned() ? nullptr : board_.fetch(agent);
  Blob tensors;
  if (assignment != nullptr) {
    spared_.erase(assignment->site);
    ++traffic_.fetches;
    address(*reply.mutable_task() = assignment->task->message, *assignment);
    tensors = tensors_for(request, *assignment->task, *reply.mutable_task());
  } else if (closed_) {
    reply.set_end_run(*closed_);
  } else if (is_due_ahead()) {
    tensors = tensors_for(request, *ahead_, *reply.mutable_ahead() = ahead_->message);
  } else {
    reply.mutable_try_again()->set_wait_ms(0);
  }
  if (!reply.has_try_again() && ahead_for_.contains(agent)) ahead_for_[agent] = false;
  return {reply.SerializeAsString(), std::move(tensors)};
}

void TaskBroker::send_ahead(std::shared_ptr<const PostedTask> task, const std::set<std::string>& agents) {
  const std::scoped_lock lock(mutex_);
  ahead_ = std::move(task);
  ahead_for_.clear();
  for (const std::string& agent : agents) {
    ahead_for_[agent] = true;
    work_for_[agent].notify_all();
  }
}

void TaskBroker::announce_news() {
  woken_ = true;
  news_.notify_all();
}

void TaskBroker::join(const std::string& agent, const std::set<std::string>& external) {
  attendance_.outdated.erase(agent);
  if (!attendance_.joined.insert(agent).second) return;
  for (const std::string& site : external)
    if (roster_.agent_of(site) == agent) attendance_.external.insert(site);
  ++traffic_.joins;
  announce_news();
}

Blob TaskBroker::tensors_for(const proto::Fetch& request, const PostedTask& task, proto::Task& message) {
  const ByteRanges lacking = task.lacking_at(request);
  message.mutable_lacking()->Assign(lacking.limits().begin(), lacking.limits().end());
  traffic_.bytes_down += lacking.size();
  if (request.have_digest() != message.digest())
    traffic_.saved_down += task.saved_bytes + static_cast<std::int64_t>(task.tensors.size() - lacking.size());
  if (request.head_only() && task.tensors.size() > small_tensor_bytes) return {};
  return first_stream(task.tensors, message, request);
}

std::optional<Blob> TaskBroker::tensors(const std::string& digest, const std::string& asker) const {
  const std::scoped_lock lock(mutex_);
  if (ahead_for_.contains(asker) && ahead_->message.digest() == digest) return ahead_->tensors;
  for (const auto& [id, assignment] : board_.open())
    if (assignment.task->message.digest() == digest &&
        (asker.empty() ||
         (assignment.fetched && (assignment.agent == asker || roster_.carrier_of(assignment.agent) == asker))))
      return assignment.task->tensors;
  return std::nullopt;
}

void TaskBroker::take_leave(const std::string& agent, const std::vector<std::string>& sites, const std::string& cause) {
  const bool joined = attendance_.joined.contains(agent);
  const std::string sentence =
      fmt::format("{} {} the job: {}", list_names(sites, 3), joined ? "left" : "refused", cause.substr(0, max_cause));
  if (!joined && !attendance_.left.contains(sites.front())) ++traffic_.refused_joins["declined"];
  for (const std::string& site : sites)
    if (!joined && !attendance_.left.contains(site)) refusals_.emplace(site, cause.substr(0, max_cause));
  remove_sites(agent, sites, sentence);
}

void TaskBroker::leave_out(const std::string& site, const std::string& sentence) {
  const std::scoped_lock lock(mutex_);
  remove_sites(roster_.agent_of(site), {site}, sentence);
}

bool TaskBroker::all_left(const std::string& agent) const {
  return std::ranges::all_of(roster_.sites_of(agent),
                             [&](const std::string& site) { return attendance_.left.contains(site); });
}

void TaskBroker::remove_sites(const std::string& agent, const std::vector<std::string>& sites,
                              const std::string& sentence) {
  bool added = false;
  for (const std::string& site : sites) added = attendance_.left.emplace(site, sentence).second || added;
  if (!added) return;
  log_.warning("{}", sentence);

  for (const std::uint64_t id : board_.open_for(agent))
    if (attendance_.left.contains(board_.find(id)->site)) fail(id, Status::execution_exception, sentence);
  if (all_left(agent)) roster_.release(agent, job_);
  announce_news();
}

void TaskBroker::report(const std::string& agent, const proto::Report& report) {
  const std::scoped_lock lock(mutex_);
  if (!attendance_.invited.contains(agent)) return;
  if (Assignment* assignment = board_.find(report.progress().assignment());
      assignment != nullptr && assignment->agent == agent)
    assignment->progress = report.progress().fraction();
  if (report.refused_retunes() > 0) return;
  for (const auto& leave : report.leaves()) {
    if (leave.site().empty())
      take_leave(agent, roster_.sites_of(agent), leave.cause());
    else if (roster_.agent_of(leave.site()) == agent)
      take_leave(agent, {leave.site()}, leave.cause());
  }
  if (!report.outdated_plugin().empty()) attendance_.outdated.insert(agent);
  if (!report.has_worker_lost()) return;
  const auto& loss = report.worker_lost();
  log_.warning("at {}, {}", agent, loss.cause().substr(0, max_cause));
  for (const std::uint64_t id : board_.open_for(agent)) {
    Assignment& assignment = *board_.find(id);
    if (assignment.fetched && (!loss.killed() || ++assignment.kills > max_kills))
      fail(id, loss.aborted() ? Status::task_aborted : Status::execution_exception, loss.cause());
  }
}

std::uint64_t TaskBroker::post(Assignment assignment) {
  const std::scoped_lock lock(mutex_);
  const auto left = attendance_.left.find(assignment.site);
  const std::string agent = assignment.agent;
  const bool contested = assignment.places != nullptr;
  const auto place = [](const TaskInfo& task) { return std::tuple(task.controller, task.round, task.step); };
  if (const auto old = spared_.find(assignment.site);
      old != spared_.end() && place(assignment.task->info) > place(old->second.task->info))
    stop_spared(assignment.site);
  for (auto [earlier, end] = untaken_.equal_range(assignment.site); earlier != end; ++earlier)
    follow_on(assignment, *earlier->second);
  const std::uint64_t id = board_.post(std::move(assignment));
  if (board_.find(id) == nullptr) return id;
  if (left != attendance_.left.end()) {
    fail(id, Status::execution_exception, left->second);
    return id;
  }
  // A site that is already asking takes its place now, rather than whenever its thread wakes.
  if (const auto held = held_.find(agent); contested && held != held_.end() && !held->second.second->abandoned())
    board_.fetch(agent);
  work_for_[agent].notify_all();
  assignments_changed();
  return id;
}

std::uint64_t TaskBroker::post_failure(Assignment assignment, Status status, const std::string& cause) {
  const std::scoped_lock lock(mutex_);
  assignment.places = nullptr;
  const std::uint64_t id = board_.post(std::move(assignment));
  fail(id, status, cause);
  return id;
}

void TaskBroker::send_abort(const Assignment& assignment) {
  proto::SideMessage message;
  message.set_job(job_);
  message.set_topic(topic::abort_task);
  message.add_assignments(assignment.id);
  roster_.post(assignment.agent, std::move(message));
}

void TaskBroker::stop_spared(const std::string& site) {
  if (const auto entry = spared_.extract(site)) send_abort(entry.mapped());
}

void TaskBroker::spare(std::uint64_t id) {
  const std::scoped_lock lock(mutex_);

  auto at_work = board_.withdraw(id);
  if (!at_work) return;
  uploads_.erase(id);
  at_work->task = std::make_shared<PostedTask>(PostedTask{.info = at_work->task->info});
  spared_.insert_or_assign(at_work->site, *at_work);
  assignments_changed();
}

void TaskBroker::withdraw(std::uint64_t id) {
  const std::scoped_lock lock(mutex_);
  if (const Assignment* open = board_.find(id)) stop_spared(open->site);
  if (const auto in_vain = board_.withdraw(id)) {
    uploads_.erase(id);
    send_abort(*in_vain);
    assignments_changed();
  }
}

void TaskBroker::drop(std::uint64_t id) {
  const std::scoped_lock lock(mutex_);
  if (board_.find(id) == nullptr) return;
  uploads_.erase(id);
  send_abort(board_.remove(id));
  assignments_changed();
}

bool TaskBroker::withdraw_unless_fetched(std::uint64_t id) {
  const std::scoped_lock lock(mutex_);
  const Assignment* assignment = board_.find(id);
  if (assignment == nullptr || assignment->fetched) return false;
  // After a restart, a site may still be at the very task, which it got before.
  if (!attendance_.joined.contains(assignment->agent) && !roster_.lost(assignment->site)) return false;
  board_.withdraw(id);
  return true;
}

bool TaskBroker::is_open(std::uint64_t id) {
  const std::scoped_lock lock(mutex_);
  return board_.find(id) != nullptr ||
         std::ranges::any_of(inbox_, [id](const Arrival& arrival) { return arrival.assignment.id == id; });
}

std::optional<Arrival> TaskBroker::take() {
  const std::scoped_lock lock(mutex_);
  if (spool_failure_) std::rethrow_exception(std::exchange(spool_failure_, nullptr));
  if (inbox_.empty()) return std::nullopt;
  untaken_.erase(untaken_.lower_bound(inbox_.front().assignment.site));
  Arrival arrival = std::move(inbox_.front());
  inbox_.pop_front();
  return arrival;
}

bool TaskBroker::await_news(Instant deadline, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  if (deadline > Clock::now()) news_.wait_until(lock, stop, deadline, [this] { return woken_; });
  return std::exchange(woken_, false);
}

void TaskBroker::sort_by_arrival(std::vector<std::string>& sites) const {
  const std::scoped_lock lock(mutex_);
  std::ranges::stable_sort(sites, {}, [this](const std::string& site) {
    const auto held = held_.find(roster_.agent_of(site));
    return held == held_.end() ? Instant::max() : held->second.first;
  });
}

void TaskBroker::wake() {
  const std::scoped_lock lock(mutex_);
  announce_news();
}

void TaskBroker::notify(const std::string& agent, const std::string& text) {
  proto::SideMessage message;
  message.set_job(job_);
  message.set_topic(topic::notice);
  *message.mutable_body() = encode_entries({{"text", text}});
  roster_.post(agent, std::move(message));
}

Attendance TaskBroker::attendance() const {
  const std::scoped_lock lock(mutex_);
  return attendance_;
}

Traffic TaskBroker::take_traffic() {
  const std::scoped_lock lock(mutex_);
  if (const std::size_t count = board_.take_turned_away(); count > 0) traffic_.refused_joins["cohort_full"] = count;
  return std::exchange(traffic_, {});
}

bool TaskBroker::invite(const std::string& agent) {
  const std::scoped_lock lock(mutex_);
  if (closed_ || !attendance_.invited.insert(agent).second || all_left(agent)) return false;
  roster_.assign(agent, job_);
  return true;
}

std::vector<std::string> TaskBroker::abort_tasks(const std::vector<std::string>& names) {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> sites;
  for (const auto& [id, assignment] : board_.open()) {
    if (!assignment.fetched || (!names.empty() && !matches_any(names, assignment.task->info.name))) continue;
    send_abort(assignment);
    sites.push_back(assignment.site);
  }
  for (const auto& [site, assignment] : spared_)
    if (names.empty() || matches_any(names, assignment.task->info.name)) send_abort(assignment);
  return sites;
}

std::vector<SiteActivity> TaskBroker::activity() const {
  const std::scoped_lock lock(mutex_);
  std::vector<SiteActivity> activity;
  for (const auto& [id, assignment] : board_.open())
    if (!assignment.late)
      activity.push_back({assignment.site, assignment.task->info, assignment.fetched, assignment.progress});
  return activity;
}

void TaskBroker::close(const std::string& reason) {
  const std::scoped_lock lock(mutex_);
  if (!closed_) closed_ = reason;
  roster_.release(job_);
  for (auto& [agent, work] : work_for_) work.notify_all();
  assignments_changed();
}

}  // namespace muster
