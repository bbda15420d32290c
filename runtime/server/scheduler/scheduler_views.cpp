// The scheduler's part in finding jobs, and in saying where they stand.

#include <fmt/ranges.h>

#include <muster/text.hpp>

#include "server/scheduler/scheduler.hpp"

namespace muster {

Scheduler::Job* Scheduler::find(const std::string& id) {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : &*found->second;
}

Scheduler::Job& Scheduler::at(const std::string& id) {
  if (Job* job = find(id)) return *job;
  throw Refusal(HttpStatus::not_found, fmt::format("there is no job \"{:.64}\"; `muster job list` shows the ids", id));
}

JobView Scheduler::view_of(const Job& job) const {
  JobView view{job.record, job.archive, job.run};
  view.stuck = std::ranges::any_of(stopping_, [&](const Stopping& one) {
    return one.run->id() == job.record.id() && !one.run->finished() && Clock::now() - one.since >= time_to_stop;
  });
  if (!job.run && job.record.state() != proto::JobRecord::QUEUED) return view;
  const Consent consent = server_.roster.consent_to(job.record.id());
  std::vector<std::string> reasons{job.run ? job.run->waiting_for() : job.record.reason(), consent.describe_awaited(),
                                   consent.describe_rejected()};
  for (const std::string& site : server_.roster.with_other_protocol())
    if (job.needs.allows(site) || server_.roster.identity_of(site)->role == Role::edge)
      reasons.push_back(server_.roster.version_conflict(site));
  for (std::size_t named = 0; const auto& [name, trouble] : server_.roster.troubles())
    if ((job.needs.allows(name) || server_.roster.identity_of(name)->role == Role::edge) && ++named <= 5)
      reasons.push_back(fmt::format("at {}, {}", name, trouble));
  if (const std::string trouble = server_.auditor.workspace().trouble(); !trouble.empty())
    reasons.push_back("at the server, " + trouble);
  std::erase(reasons, "");
  view.record.set_reason(fmt::to_string(fmt::join(reasons, "; ")));
  return view;
}

JobView Scheduler::view(const std::string& id) {
  const std::scoped_lock lock(mutex_);
  return view_of(at(id));
}

std::vector<JobView> Scheduler::views(const Filter& filter) {
  const std::scoped_lock lock(mutex_);
  const auto fits = [&](const Job& job) {
    return (filter.states.empty() || filter.states.contains(job.record.state())) &&
           (filter.name.empty() || matches_any({filter.name}, job.record.name()));
  };
  std::map<std::size_t, const Job*> chosen;
  for (auto next = filter.before.empty() ? jobs_.end() : by_id_.at(at(filter.before).record.id());
       next != jobs_.begin() && chosen.size() < filter.limit;)
    if (fits(*--next)) chosen[next->turn] = &*next;
  for (const Job* job : open_)
    if (filter.with_all_begun && (job->run || job->record.state() == proto::JobRecord::PAUSED) && fits(*job))
      chosen[job->turn] = job;
  std::vector<JobView> views;
  views.reserve(chosen.size());
  for (const auto& [turn, job] : chosen) views.push_back(view_of(*job));
  return views;
}

std::array<int, proto::JobRecord::State_ARRAYSIZE> Scheduler::counts() {
  const std::scoped_lock lock(mutex_);
  std::array<int, proto::JobRecord::State_ARRAYSIZE> counts{};
  for (const Job& job : jobs_) ++counts.at(job.record.state());
  return counts;
}

std::set<std::string> Scheduler::running_jobs() {
  const std::scoped_lock lock(mutex_);
  std::set<std::string> ids;
  for (const Job* job : open_)
    if (job->run) ids.insert(job->record.id());
  return ids;
}

void Scheduler::await_change(const std::string& id, proto::JobRecord::State state, Duration time,
                             const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, stop, time, [&] { return at(id).record.state() != state; });
}

}  // namespace muster
