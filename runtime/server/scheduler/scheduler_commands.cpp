// The scheduler's answers to an admin who submits, changes or ends a job.

#include <fmt/ranges.h>

#include "core/base/file.hpp"
#include "server/api/reports.hpp"
#include "server/jobs/continuation.hpp"
#include "server/jobs/submission.hpp"
#include "server/scheduler/scheduler.hpp"

namespace muster {

using Record = proto::JobRecord;

void Scheduler::submit(const proto::Bundle& bundle, const OpenedBundle& opened, const Bytes& files) {
  const std::scoped_lock one_at_a_time(submitting_);
  if (const std::scoped_lock lock(mutex_); find(opened.id) != nullptr) return;
  // A server that runs no job code would not notice an old plugin, and the sites would refuse the job.
  if (const std::scoped_lock lock(mutex_); !code_in(opened.files).files.empty())
    for (const Job& stored : jobs_) refuse_outdated_copies(opened.files, stored.record);
  Job job{.archive = std::make_shared<JobArchive>(store_, workspace_, opened.id)};
  store_.require_folder();
  write_file(unsettled_mark(opened.id), {});
  try {
    const auto loaded = store_submission(job.record, bundle, opened, files, *job.archive, server_.config);
    job.needs = loaded->spec.sites;
    const auto start = start_from_parent(job.record, opened, loaded->spec, *job.archive,
                                         [this](const std::string& parent) { return view(parent); });
    store_.add_job(job.record, start ? &*start : nullptr);
    job.archive = std::make_shared<JobArchive>(store_, workspace_, opened.id);
  } catch (...) {
    if (!store_.lost()) settle(opened.id);
    throw;
  }
  const std::scoped_lock lock(mutex_);
  add(std::move(job));
  settle(opened.id);
  log_of(jobs_.back()).info("{} submitted {}", opened.signer.name, jobs_.back().record.name());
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
  log_of(job).info("the job is paused {}", reason);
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
  const auto changes = add_retune(checked, retune, caller, server_.kit, *archive, server_.config);
  if (!changes) return;
  lock.lock();
  Job& job = unfinished(id);
  amend(job, [&](Record& record) {
    record.set_bundle(checked.bundle());
    record.set_resolved(checked.resolved());
    record.set_rounds(checked.rounds());
  });
  const proto::Bundle bundle = bundle_of(checked);
  // The next round must find that sites have yet to approve it.
  job.retunes = bundle.retunes_size();
  make_offers();
  if (job.run) job.run->retune(bundle);
  log_of(job).info("retune {} by {}: {}", bundle.retunes_size(), caller, fmt::join(*changes, ", "));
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
  // A run that was just aborted may still write to its folder.
  changed_.wait_for(lock, std::chrono::seconds(10), [&] { return !is_stopping(id); });
  store_.require_folder();
  write_file(unsettled_mark(id), {});
  store_.delete_job(id);
  index_.erase(id);
  std::erase(open_, &at(id));
  jobs_.erase(by_id_.extract(id).mapped());
  lock.unlock();
  server_.shelf.forget(id);
  settle(id);
  log_.info("job {} is deleted", id);
}

}  // namespace muster
