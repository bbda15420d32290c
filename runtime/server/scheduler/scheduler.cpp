#include "server/scheduler/scheduler.hpp"

#include <ranges>

#include <fmt/ranges.h>

#include <muster/text.hpp>

#include "core/base/disk.hpp"
#include "core/base/memory.hpp"
#include "server/api/reports.hpp"
#include "server/jobs/continuation.hpp"
#include "server/jobs/plugin_crash.hpp"
#include "server/jobs/submission.hpp"
#include "wire/keyring.hpp"

namespace muster {
namespace {

using Record = proto::JobRecord;

constexpr Duration tick(250);

/// A job that the server keeps dying under may be the cause, and would otherwise take all other jobs with it.
constexpr int max_crashes = 5;

std::vector<std::string> members_of(const proto::Checkpoint& checkpoint, const SiteNeeds& needs) {
  std::vector<std::string> sites;
  for (const auto& member : checkpoint.members())
    if (needs.allows(member.site())) sites.push_back(member.site());
  return sites;
}

/// A clone keeps to the sites of its origin and to those that it names, unless it needs more.
SiteNeeds invites_of(const Record& record, const JobArchive& archive, SiteNeeds needs) {
  if (read_bundle(bundle_of(record)).origin.job.empty()) return needs;
  std::vector<std::string> sites = members_of(archive.latest().value(), needs);
  for (const auto* named : {&needs.required, &needs.only})
    std::ranges::remove_copy_if(*named, std::back_inserter(sites), is_glob);
  if (std::set(sites.begin(), sites.end()).size() >= needs.min) needs.only = std::move(sites);
  return needs;
}

/// As in "the job has ...".
std::string ending_of(Record::State state) { return state == Record::ABORTED ? "been aborted" : state_name(state); }

}  // namespace

Scheduler::Scheduler(const ServerParts& server, Store& store, std::filesystem::path workspace, bool unbroken, Log log)
    : server_(server), store_(store), workspace_(std::move(workspace)), log_(std::move(log)) {
  // A job that goes on must know who lies below which edge before anyone has connected.
  for (const proto::Participant& known : store_.participants()) {
    server_.roster.place(known.name(), known.via());
    if (const auto role = parse_role(known.role())) server_.roster.remember(known.name(), *role);
    if (known.disabled()) server_.roster.set_disabled(known.name(), true);
  }
  const std::scoped_lock lock(mutex_);
  for (const Record& record : store_.jobs())
    add({record, std::make_shared<JobArchive>(store_, workspace_, record.id())});
  for (const std::string& id : real_disk().list(workspace_ / "unsettled"))
    if (is_job_id(id)) settle(id);
  for (Job* open : open_)
    if (const std::string reason = crash_caused_by(open->record, *open->archive, workspace_); !reason.empty())
      finish(*open, Record::FAILED, reason);
  await_crashes_in(workspace_);
  for (Job* open : open_) {
    Job& job = *open;
    if (is_final(job.record.state())) continue;
    sweep_litter(job.archive->job_folder());
    try {
      recover(job, unbroken);
    } catch (const InputError& error) {
      hold(job, error.what());
    } catch (const std::exception& error) {
      fail_to_launch(job, error);
    }
  }
  make_offers();
  thread_ = std::jthread([this](const std::stop_token& stop) { work(stop); });
}

void Scheduler::add(Job job) {
  job.turn = turns_++;
  index_.put(job.record.id(), {job.archive});
  Job& added = jobs_.emplace_back(std::move(job));
  by_id_[added.record.id()] = std::prev(jobs_.end());
  if (!is_final(added.record.state())) open_.push_back(&added);
}

void Scheduler::settle(const std::string& id) {
  if (!index_.find(id).archive) std::filesystem::remove_all(workspace_ / "jobs" / id);
  std::filesystem::remove(unsettled_mark(id));
}

void Scheduler::recover(Job& job, bool unbroken) {
  job.needs = parse_job(job.record.resolved(), job.archive->job_folder(), {}).sites;
  job.retunes = bundle_of(job.record).retunes_size();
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
  for (Job* open : open_) {
    Job& job = *open;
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

void Scheduler::wake() {
  // A site's heartbeat calls this, and must not wait for the lock. A wake-up that is missed costs one tick.
  woken_ = true;
  changed_.notify_all();
}

void Scheduler::work(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    server_.roster.sweep();
    server_.shelf.sweep();
    server_.arriving.sweep();
    std::unique_lock lock(mutex_);
    // A run is destroyed once no request holds it. Its thread needs no lock by then.
    if (std::erase_if(stopping_, [](const Stopping& one) { return one.run->finished() && one.run.use_count() == 1; }) >
        0) {
      release_freed_memory();
      changed_.notify_all();
      due_ = true;
    }
    if (due_ || server_.roster.places() != places_ || revocations_seen_ != server_.kit.keyring->revocations().count())
      schedule();
    due_ = changed_.wait_for(lock, stop, tick, [this] { return woken_.exchange(false); }) || due_;
  }
}

void Scheduler::schedule() {
  if (closed_ || store_.lost()) return;
  due_ = false;
  const std::size_t revocations = server_.kit.keyring->revocations().count();
  const bool revoked = std::exchange(revocations_seen_, revocations) != revocations;
  running_ = std::ranges::count_if(open_, [](const Job* job) { return job->run != nullptr; });
  make_offers();
  Room room(server_.roster, places_ = server_.roster.places());
  for (Job* open : open_) {
    Job& job = *open;
    if (job.unsaved) save(job);
    if (revoked && !is_final(job.record.state()))
      if (const std::string reason = revoked_signer(job.record, server_.kit); !reason.empty()) hold(job, reason);
    for (const std::string& agent : job.run ? room.agents_for(job.invites, server_.roster.consent_to(job.record.id()))
                                            : std::vector<std::string>())
      if (job.run->broker().invite(agent)) room.take(agent);
    try {
      if (job.record.state() == Record::QUEUED) try_to_start(job, room);
    } catch (const std::exception& error) {
      fail_to_launch(job, error);
    }
  }
  open_.remove_if([](const Job* job) { return is_final(job->record.state()) && !job->unsaved; });
}

void Scheduler::fail_to_launch(Job& job, const std::exception& error) {
  if (!is_machine_fault() || !server_.config.patient) return finish(job, Record::FAILED, error.what());
  job.record.set_state(Record::QUEUED);
  job.record.set_reason(fmt::format("the server cannot start it just now, and keeps trying: {}", error.what()));
  due_ = true;
}

void Scheduler::try_to_start(Job& job, Room& room) {
  if (running_ >= server_.config.max_jobs)
    return job.record.set_reason(
        fmt::format("waiting for a job to end: the server runs {} at once (max_jobs)", server_.config.max_jobs));
  // A job that has begun has its sites. While it waits for them here, none of its deadlines runs.
  const auto last = job.archive->latest();
  const Consent consent = server_.roster.consent_to(job.record.id());
  job.record.set_reason(last ? room.claim_for_return(members_of(*last, job.needs))
                             : room.claim_for_start(needs_given(job, consent, room), consent));
  if (is_stopping(job.record.id())) job.record.set_reason("waiting for the paused round to end");
  if (!job.record.reason().empty()) return;
  const std::vector<std::string> agents = last ? std::vector<std::string>() : room.agents_for(job.needs, consent);
  launch(job, agents);
  for (const std::string& agent : agents) room.take(agent);
  ++running_;
}

void Scheduler::launch(Job& job, const std::vector<std::string>& agents) {
  job.invites = invites_of(job.record, *job.archive, job.needs);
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
  // Another pass invites the sites that a job which goes on has not had yet.
  due_ = true;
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

Log Scheduler::log_of(const Job& job) const {
  try {
    return job.archive->open_log(server_.quiet);
  } catch (const std::exception&) {
    return log_;
  }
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
    due_ = true;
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

}  // namespace muster
