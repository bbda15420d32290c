#include "server/jobs/scheduler.hpp"

#include <ranges>

#include <fmt/ranges.h>

#include <muster/text.hpp>

#include "core/base/memory.hpp"
#include "server/api/reports.hpp"
#include "server/jobs/candidates.hpp"
#include "server/jobs/continuation.hpp"
#include "server/jobs/submission.hpp"
#include "wire/keyring.hpp"

namespace muster {
namespace {

using Record = proto::JobRecord;

constexpr Duration tick(250);
/// How long a job that is stopped may take to end its thread, before the status says so.
constexpr Duration time_to_stop = std::chrono::seconds(2);
/// A job that the server keeps dying under may be the cause, and would otherwise take all other jobs with it.
constexpr int max_crashes = 5;

/// As in "the job has ...".
std::string ending_of(Record::State state) { return state == Record::ABORTED ? "been aborted" : state_name(state); }

}  // namespace

Scheduler::Scheduler(const ServerParts& server, Store& store, std::filesystem::path workspace, bool unbroken, Log log)
    : server_(server), store_(store), workspace_(std::move(workspace)), log_(std::move(log)) {
  // A job that goes on must know who lies below which edge before anyone has connected.
  for (const proto::Participant& known : store_.participants()) {
    server_.roster.place(known.name(), known.via());
    if (const auto role = parse_role(known.role())) server_.roster.remember(known.name(), *role);
  }
  for (const Record& record : store_.jobs())
    jobs_.push_back({record, std::make_shared<JobArchive>(store_, workspace_, record.id())});
  const std::scoped_lock lock(mutex_);
  for (Job& job : jobs_) {
    index_.put(job.record.id(), {job.archive});
    if (is_final(job.record.state())) continue;
    try {
      recover(job, unbroken);
    } catch (const InputError& error) {
      hold(job, error.what());
    } catch (const std::exception& error) {
      finish(job, Record::FAILED, error.what());
    }
  }
  thread_ = std::jthread([this](const std::stop_token& stop) { work(stop); });
}

void Scheduler::recover(Job& job, bool unbroken) {
  job.needs = parse_job(job.record.resolved(), job.archive->job_folder(), {}).sites;
  if (const std::string obstacle = obstacle_to(job); !obstacle.empty()) return hold(job, obstacle);
  if (job.record.state() != Record::RUNNING) return;
  const auto last = job.archive->latest();
  const std::int64_t position = last ? last->sequence() : -1;
  if (!job.record.stopped_cleanly() && !unbroken) {
    job.record.set_crashes(job.record.crashed_at() == position ? job.record.crashes() + 1 : 1);
    job.record.set_crashed_at(position);
  }
  if (job.record.crashes() >= max_crashes)
    throw Error(
        fmt::format("the server crashed {} times while this job was running, with no commit in between", max_crashes));
  // With no checkpoint, nobody has been counted in yet, so the job waits for its sites afresh.
  if (last) return launch(job, {});
  job.record.set_state(Record::QUEUED);
  store_.update_job(job.record);
}

std::string Scheduler::obstacle_to(const Job& job) const {
  const std::string revoked = revoked_signer(job.record, server_.kit);
  return revoked.empty() ? outdated_plugins(job.record, *job.archive) : revoked;
}

void Scheduler::close() {
  thread_ = {};
  std::unique_lock lock(mutex_);
  closed_ = true;
  for (Job& job : jobs_) {
    if (!job.run) continue;
    index_.put(job.record.id(), {job.archive});
    job.run->stop();
    stopping_.push_back({std::exchange(job.run, nullptr), Clock::now()});
    job.record.set_stopped_cleanly(true);
    save(job);
  }
  for (const Stopping& stopping : std::vector(stopping_)) {
    await_stop(lock, stopping.run->id());
    if (!stopping.run->finished()) log_.warning("waiting for a component of job {} to return", stopping.run->id());
  }
  // A run's thread is joined as the run is destroyed, and may need the lock until then.
  const std::vector<Stopping> runs = std::exchange(stopping_, {});
  lock.unlock();
}

void Scheduler::submit(const proto::Bundle& bundle, const OpenedBundle& opened, Incoming& contents) {
  const Bytes files = receive_files(opened, contents, server_.spool_folder);

  const std::scoped_lock one_at_a_time(submitting_);
  if (const std::scoped_lock lock(mutex_); find(opened.id) != nullptr) return;
  // A server that runs no job code would not notice an old plugin, and the sites would refuse the job.
  if (const std::scoped_lock lock(mutex_); !code_in(opened.files).files.empty())
    for (const Job& stored : jobs_) refuse_outdated_copies(opened.files, stored.record);
  Job job{.archive = std::make_shared<JobArchive>(store_, workspace_, opened.id)};
  try {
    const auto loaded = store_submission(job.record, bundle, opened, files, *job.archive, server_.config.code);
    job.needs = loaded->spec.sites;
    std::optional<Store::Start> start;
    if (!opened.origin.job.empty()) {
      const JobView origin = view(opened.origin.job);
      if (!is_final(origin.record.state()) && origin.record.state() != Record::PAUSED)
        throw Refusal(HttpStatus::conflict,
                      fmt::format("job {} is {}; only a job that has ended or is paused can be continued",
                                  opened.origin.job, state_name(origin.record.state())));
      start = carry_over(origin.record, *origin.archive, opened.origin.round, loaded->spec, *job.archive);
    }
    store_.add_job(job.record, start ? &*start : nullptr);
    job.archive = std::make_shared<JobArchive>(store_, workspace_, opened.id);
  } catch (...) {
    if (!store_.lost()) std::filesystem::remove_all(job.archive->folder());
    throw;
  }
  job.archive->open_log(server_.quiet).info("{} submitted {}", opened.signer.name, job.record.name());
  const std::scoped_lock lock(mutex_);
  index_.put(opened.id, {job.archive});
  jobs_.push_back(std::move(job));
  schedule();
}

void Scheduler::abort(const std::string& id, const std::string& reason) {
  std::unique_lock lock(mutex_);
  if (at(id).record.state() == Record::ABORTED) return;
  Job& job = unfinished(id);
  // The admin must not hear of an abort that a restart would undo.
  amend(job, [&](Record& record) {
    record.set_state(Record::ABORTED);
    record.set_reason(reason);
  });
  finish(job, Record::ABORTED, reason);
  await_stop(lock, id);
}

void Scheduler::pause(const std::string& id, const std::string& reason) {
  std::unique_lock lock(mutex_);
  Job& job = unfinished(id);
  if (job.record.state() == Record::PAUSED) return;
  amend(job, [&](Record& record) {
    record.set_state(Record::PAUSED);
    record.set_reason(reason);
  });
  job.archive->open_log(server_.quiet).info("the job is paused {}", reason);
  halt(job);
  await_stop(lock, id);
}

void Scheduler::resume(const std::string& id) {
  std::unique_lock lock(mutex_);
  await_stop(lock, id);
  Job& job = unfinished(id);
  if (job.record.state() != Record::PAUSED) return;
  if (const std::string obstacle = obstacle_to(job); !obstacle.empty())
    throw Refusal(HttpStatus::conflict, fmt::format("job {} cannot be resumed: {}", id, obstacle));
  amend(job, [](Record& record) {
    record.set_state(Record::QUEUED);
    record.clear_reason();
  });
  schedule();
  changed_.notify_all();
}

void Scheduler::retune(const std::string& id, const proto::Bundle& retune, const std::string& caller) {
  const std::scoped_lock one_at_a_time(submitting_);
  std::unique_lock lock(mutex_);
  Record checked = unfinished(id).record;
  const std::shared_ptr<JobArchive> archive = at(id).archive;
  lock.unlock();
  const auto changes = add_retune(checked, retune, caller, server_.kit, *archive, server_.config.code);
  if (!changes) return;
  lock.lock();
  Job& job = unfinished(id);
  amend(job, [&](Record& record) {
    record.set_bundle(checked.bundle());
    record.set_resolved(checked.resolved());
    record.set_rounds(checked.rounds());
  });
  const proto::Bundle bundle = bundle_of(checked);
  if (job.run) job.run->retune(bundle);
  archive->open_log(server_.quiet)
      .info("retune {} by {}: {}", bundle.retunes_size(), caller, fmt::join(*changes, ", "));
}

bool Scheduler::pause_for_retune(const std::string& id, int retunes, const std::string& reason) {
  const std::scoped_lock lock(mutex_);
  Job& job = at(id);
  if (!job.run || bundle_of(job.record).retunes_size() != retunes) return true;
  if (job.record.paused_for_retune() == retunes) return false;
  job.record.set_paused_for_retune(retunes);
  hold(job, reason);
  return true;
}

void Scheduler::remove(const std::string& id) {
  const std::scoped_lock one_at_a_time(submitting_);
  std::unique_lock lock(mutex_);
  const Job& job = at(id);
  if (!is_final(job.record.state()))
    throw Refusal(HttpStatus::conflict,
                  fmt::format("job {} is {}; abort it first", id, state_name(job.record.state())));
  // A run that was just aborted shares the archive, and may still write to its folder.
  const std::shared_ptr<JobArchive> archive = job.archive;
  changed_.wait_for(lock, std::chrono::seconds(10), [&] { return !is_stopping(id); });
  store_.delete_job(id);
  index_.erase(id);
  jobs_.remove_if([&](const Job& other) { return other.record.id() == id; });
  lock.unlock();
  std::filesystem::remove_all(archive->folder());
  log_.info("job {} is deleted", id);
}

void Scheduler::wake() {
  // A site's heartbeat calls this, and must not wait for the lock. A wake-up that is missed costs one tick.
  woken_ = true;
  changed_.notify_all();
}

void Scheduler::work(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    server_.roster.sweep();
    std::unique_lock lock(mutex_);
    schedule();
    // A run is destroyed once no request holds it. Its thread needs no lock by then.
    if (std::erase_if(stopping_, [](const Stopping& one) { return one.run->finished() && one.run.use_count() == 1; }) >
        0) {
      release_freed_memory();
      changed_.notify_all();
    }
    changed_.wait_for(lock, stop, tick, [this] { return woken_.exchange(false); });
  }
}

void Scheduler::schedule() {
  if (closed_ || store_.lost()) return;
  const std::size_t revocations = server_.kit.keyring->revocations().count();
  const bool revoked = std::exchange(revocations_seen_, revocations) != revocations;
  for (Job& job : jobs_) {
    if (job.unsaved) save(job);
    if (revoked && !is_final(job.record.state()))
      if (const std::string reason = revoked_signer(job.record, server_.kit); !reason.empty()) hold(job, reason);
    if (!job.run) continue;
    const Candidates candidates(server_.roster, job.needs);
    for (const std::string& agent : candidates.agents()) job.run->broker().invite(agent);
  }
  for (Job& job : jobs_) {
    if (job.record.state() != Record::QUEUED) continue;
    try {
      try_to_start(job, std::ranges::count_if(jobs_, [](const Job& other) { return other.run != nullptr; }));
    } catch (const std::exception& error) {
      finish(job, Record::FAILED, error.what());
    }
  }
}

void Scheduler::try_to_start(Job& job, std::size_t running) {
  if (running >= server_.config.max_jobs)
    return job.record.set_reason(
        fmt::format("waiting for a job to end: the server runs {} at once (max_jobs)", server_.config.max_jobs));
  if (is_stopping(job.record.id())) return job.record.set_reason("waiting for the paused round to end");
  // A job that has begun has its sites, and waits for them round by round.
  if (job.archive->latest()) return launch(job, {});
  const Candidates candidates(server_.roster, job.needs);
  job.record.set_reason(candidates.waiting());
  if (job.record.reason().empty()) launch(job, candidates.agents());
}

void Scheduler::launch(Job& job, const std::vector<std::string>& agents) {
  job.record.set_state(Record::RUNNING);
  job.record.clear_reason();
  job.record.set_stopped_cleanly(false);
  store_.update_job(job.record);
  const auto run = std::make_shared<JobRun>(server_, job.record, job.archive);
  // A site that hears of the job must find it.
  index_.put(job.record.id(), {job.archive, run});
  for (const std::string& agent : agents) run->broker().invite(agent);
  run->start([this, id = job.record.id(), ended = run.get()](Record::State state, const std::string& reason) {
    const std::scoped_lock lock(mutex_);
    if (Job* found = find(id); found != nullptr && found->run.get() == ended)
      state == Record::PAUSED ? hold(*found, reason) : finish(*found, state, reason);
  });
  job.run = run;
  changed_.notify_all();
}

void Scheduler::finish(Job& job, Record::State state, const std::string& reason) {
  // The fault is not the job's, and the next leader goes on with it.
  if (store_.lost()) return;
  const bool stored = is_final(job.record.state());
  job.record.set_state(state);
  job.record.set_reason(reason);
  const std::string ending = fmt::format("the job has {}{}{}", ending_of(state), reason.empty() ? "" : ": ", reason);
  server_.auditor.record(server_.kit.identity.name, "job/end", state_name(state),
                         {{"job", job.record.id()}, {"reason", reason}});
  if (job.run) {
    job.run->stop();
    job.run->log().write(state == Record::FAILED ? LogLevel::error : LogLevel::info, ending);
  } else {
    log_.info("job {}: {}", job.record.id(), ending);
  }
  if (!stored) save(job);
  halt(job);
}

void Scheduler::hold(Job& job, const std::string& reason) {
  if (store_.lost() || (job.record.state() == Record::PAUSED && job.record.reason() == reason)) return;
  job.record.set_state(Record::PAUSED);
  job.record.set_reason(reason);
  log_.warning("job {} is paused: {}", job.record.id(), reason);
  save(job);
  halt(job);
}

void Scheduler::await_stop(std::unique_lock<std::mutex>& lock, const std::string& id) {
  for (const Instant end = Clock::now() + time_to_stop; is_stopping(id) && Clock::now() < end;)
    changed_.wait_for(lock, Duration(2));
}

void Scheduler::halt(Job& job) {
  index_.put(job.record.id(), {job.archive});
  server_.roster.release(job.record.id());
  if (job.run) {
    job.run->stop();
    job.run->broker().close("the job has ended");
    stopping_.push_back({std::exchange(job.run, nullptr), Clock::now()});
  }
  woken_ = true;
  changed_.notify_all();
}

void Scheduler::amend(Job& job, const std::function<void(Record&)>& change) {
  Record changed = job.record;
  change(changed);
  store_.update_job(changed);
  job.record = std::move(changed);
}

void Scheduler::save(Job& job) {
  try {
    store_.update_job(job.record);
    job.unsaved = false;
  } catch (const Error& error) {
    if (!std::exchange(job.unsaved, true) && !store_.lost())
      log_.error("cannot record the state of job {}: {}; will keep trying", job.record.id(), error.what());
  }
}

bool Scheduler::is_stopping(const std::string& id) const {
  return std::ranges::any_of(stopping_,
                             [&](const Stopping& one) { return one.run->id() == id && !one.run->finished(); });
}

Scheduler::Job& Scheduler::unfinished(const std::string& id) {
  Job& job = at(id);
  if (const auto state = job.record.state(); is_final(state))
    throw Refusal(HttpStatus::conflict, fmt::format("job {} has already {}", id, ending_of(state)));
  return job;
}

Scheduler::Job* Scheduler::find(const std::string& id) {
  // The latest jobs are asked for most.
  for (Job& job : std::views::reverse(jobs_))
    if (job.record.id() == id) return &job;
  return nullptr;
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
  if (!job.run && job.record.state() != Record::QUEUED) return view;
  std::vector<std::string> reasons{job.run ? job.run->waiting_for() : job.record.reason()};
  for (const std::string& site : server_.roster.with_other_protocol())
    if (job.needs.allows(site) || server_.roster.identity_of(site)->role == Role::edge)
      reasons.push_back(server_.roster.version_conflict(site));
  std::erase(reasons, "");
  view.record.set_reason(fmt::to_string(fmt::join(reasons, "; ")));
  return view;
}

JobView Scheduler::view(const std::string& id) {
  const std::scoped_lock lock(mutex_);
  return view_of(at(id));
}

std::vector<JobView> Scheduler::views() {
  const std::scoped_lock lock(mutex_);
  std::vector<JobView> views;
  for (const Job& job : jobs_) views.push_back(view_of(job));
  return views;
}

std::set<std::string> Scheduler::running_jobs() {
  const std::scoped_lock lock(mutex_);
  std::set<std::string> ids;
  for (const Job& job : jobs_)
    if (job.run) ids.insert(job.record.id());
  return ids;
}

void Scheduler::await_change(const std::string& id, Record::State state, Duration time, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, stop, time, [&] { return at(id).record.state() != state; });
}

}  // namespace muster
