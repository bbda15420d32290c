#include "site/agent/supervisor.hpp"

#include <csignal>

#include <fmt/format.h>

#include <muster/text.hpp>

#include "client/channel.hpp"
#include "core/base/clock.hpp"
#include "core/job/option_value.hpp"
#include "site/agent/worker_handle.hpp"
#include "site/approval/job_request.hpp"
#include "site/release/leave_mark.hpp"
#include "wire/routes.hpp"

namespace muster {
namespace {

constexpr int max_failed_starts = 3;

/// How long a worker that has overrun its grace gets to fire its end events.
constexpr Duration last_words = std::chrono::seconds(1);

}  // namespace

Supervisor::Supervisor(const AgentSetup& agent, std::string job, JobSlots& slots, const AuditLog& audit, Log log)
    : agent_(agent),
      job_(std::move(job)),
      audit_(audit),
      log_(std::move(log)),
      reports_(job_, agent.simulated ? nullptr : &audit, log_),
      thread_([this, &slots](const std::stop_token& stop) {
        if (slots.acquire(job_, stop)) {
          if (agent_.jobs_at_work != nullptr) ++*agent_.jobs_at_work;
          supervise(stop);
          if (agent_.jobs_at_work != nullptr) --*agent_.jobs_at_work;
          slots.release(job_);
        }
        finished_ = true;
      }) {}

void Supervisor::supervise(const std::stop_token& stop) {
  std::optional<proto::Report> refusal;
  for (Backoff backoff(log_, std::chrono::seconds(5)); !stop.stop_requested();) {
    try {
      // Even settings that cannot be read must be reported.
      client_.emplace(agent_.kit);
      refusal = work_until_left(stop);
      break;
    } catch (...) {
      // The heartbeat tells the server of a fault of this machine, and the job waits for it to pass.
      // A workspace that goes away in the middle of a write causes all kinds of errors.
      if (is_machine_fault() || !audit_.workspace().holds()) {
        backoff.failed(current_error(), stop);
        continue;
      }
      refusal = leave_for_error("");
      break;
    }
  }
  if (!refusal || stop.stop_requested()) return log_.info("job {} has ended here", job_);
  log_.error("cannot run job {}: {}", job_, refusal->leaves(0).cause());
  refusal->mutable_leaves(0)->clear_site();
  report(*refusal, true, stop);
  tell_handlers(refusal->leaves(0).cause());
  // The server takes the job away once it has heard. It may forget in a restart, so say it until then.
  while (!AbortSignal(stop).wait_for(fetch_interval_)) report(*refusal, true, stop);
}

std::optional<proto::Report> Supervisor::work_until_left(const std::stop_token& stop) {
  if (agent_.simulated) return keep_working(stop);
  const auto cause_to_leave = [mark = LeaveMark(agent_.workspace, job_),
                               request = JobRequest(agent_.workspace, job_)]() -> std::optional<std::string> {
    try {
      return mark.cause() ? mark.cause() : request.decisions().lapse();
    } catch (const InputError& damage) {
      return damage.what();
    } catch (const std::exception&) {
      return std::nullopt;  // a fault of this machine, which the job waits out
    }
  };
  std::stop_source part;
  const std::stop_callback pass_on(stop, [&part] { part.request_stop(); });
  std::optional<std::string> cause = cause_to_leave();
  std::optional<proto::Report> refusal;
  try {
    if (!cause) {
      const std::jthread watcher([&](const std::stop_token& done) {
        while (!cause && !AbortSignal(done).wait_for(Duration(100))) cause = cause_to_leave();
        if (cause) part.request_stop();
      });
      refusal = keep_working(part.get_token());
    }
  } catch (...) {
    if (!cause && !cause_to_leave()) throw;
  }
  if (!cause) cause = cause_to_leave();
  return cause ? leave_report("", *cause, true) : refusal;
}

void Supervisor::tell_handlers(const std::string& reason) {
  try {
    if (agent_.simulated || retunes_when_ready() ||
        SiteConfig::load(agent_.sites.front().config_now()).own.handlers.empty())
      return;
    proto::WorkerSetup setup = worker_setup();
    setup.set_refusal(reason);
    // As at the end of a run, they have `abort_grace`.
    std::stop_source ending;
    ending.request_stop();
    run_worker(setup, ending.get_token());
  } catch (const std::exception& error) {
    log_.error("cannot tell the site's handlers that it has refused job {}: {}", job_, error.what());
  }
}

proto::WorkerSetup Supervisor::admit(std::optional<int> retunes, const std::stop_token& stop) {
  audit_.workspace().require();
  const SiteConfig config = SiteConfig::load(agent_.sites.front().config_now());
  needs_approval_ = config.policy.manual_approval;
  grace_ = config.abort_grace;
  fetch_interval_ = config.fetch_interval;
  reports_.use(config.policy);
  client_.emplace(agent_.kit, config.stall_timeout);
  const std::filesystem::path folder = std::filesystem::absolute(agent_.workspace) / "jobs" / job_;
  const OpenedBundle bundle = fetch_job(config, retunes, folder, stop);

  // The site may have been away for the whole of the job that this one goes on from.
  for (const std::string& origin : bundle.origin.line()) {
    const auto earlier = folder.parent_path() / origin / "state";
    if (!std::filesystem::exists(earlier) || std::filesystem::exists(folder / "state")) continue;
    const TemporaryFolder draft(folder);
    copy_files(earlier, draft.path(), 0600);
    std::filesystem::rename(draft.path(), folder / "state");
  }

  return worker_setup();
}

proto::WorkerSetup Supervisor::worker_setup() const {
  const std::filesystem::path folder = std::filesystem::absolute(agent_.workspace) / "jobs" / job_;
  const OpenedBundle& bundle = signed_;
  proto::WorkerSetup setup;
  setup.set_submitter(bundle.signer.name);
  setup.set_org(bundle.signer.org);
  for (const OpenedBundle::Retuner& retuner : bundle.retuners) {
    proto::Participant& signer = *setup.add_retuners();
    signer.set_name(retuner.signer.name);
    signer.set_org(retuner.signer.org);
  }
  setup.set_kit(agent_.kit.folder.string());
  setup.set_workspace(std::filesystem::absolute(agent_.workspace).string());
  setup.set_job(job_);
  setup.set_retunes(bundle.retunes);
  setup.set_job_folder((folder / "job").string());
  setup.mutable_overrides()->Assign(bundle.overrides.begin(), bundle.overrides.end());
  setup.mutable_retuned()->Assign(bundle.retuned.begin(), bundle.retuned.end());
  // A job that was refused before it was fetched has no folder.
  setup.set_log_file((exists(folder) ? folder / "job.log" : folder.parent_path().parent_path() / "site.log").string());
  setup.set_simulated(agent_.simulated);
  setup.set_min_count(agent_.min_count);
  setup.set_python(agent_.python);
  setup.set_foreground(agent_.foreground);
  for (const std::string& origin : bundle.origin.line()) setup.add_earlier_jobs(origin);
  for (const std::filesystem::path& plugin : agent_.plugins) setup.add_plugins(plugin.string());
  for (const HostedSite& hosted : agent_.sites) {
    auto& site = *setup.add_sites();
    site.set_name(hosted.name);
    site.set_config(hosted.config_now().string());
    site.set_state_folder((folder / "state" / hosted.name).string());
  }
  return setup;
}

std::optional<proto::Report> Supervisor::keep_working(const std::stop_token& stop) {
  proto::WorkerSetup setup = admit(std::nullopt, stop);
  log_.info("starting job {}", job_);
  int failed_starts = 0;
  std::string outdated;
  while (!stop.stop_requested()) {
    const Instant began = Clock::now();
    audit_.workspace().require();
    setup.set_has_run(retunes_when_ready().has_value());
    const WorkerEnd ended = run_if_approved(setup, stop);
    audit_.workspace().require();
    if (!ended.machine_fault.empty()) {
      note_machine_fault("a worker cannot start");
      throw MachineFault(ended.machine_fault);
    }
    if (ended.left_before_ready && setup.retunes() > retunes_when_ready().value_or(setup.retunes())) {
      log_.error("cannot run job {} with retune {}: {}", job_, setup.retunes(), ended.leave->leaves(0).cause());
      proto::Report refusal = *ended.leave;
      refusal.set_refused_retunes(setup.retunes());
      report(refusal, true, stop);
      // The server now pauses the job or takes it away, unless another retune has come meanwhile.
      if (!AbortSignal(stop).wait_for(std::max(fetch_interval_, last_words))) setup = admit(std::nullopt, stop);
      continue;
    }
    if (ended.leave) return ended.leave;
    if (ended.needs_retunes) {
      log_.info("job {} has been retuned", job_);
      setup = admit(ended.needs_retunes, stop);
      continue;
    }
    if (!ended.outdated_plugin.empty()) {
      await_rebuild(ended.outdated_plugin, std::exchange(outdated, ended.outdated_plugin) != ended.outdated_plugin,
                    stop);
      continue;
    }
    // A worker also ends by itself when the server says that the job has, and then the stop is on its way.
    if (ended.exit.ok() && AbortSignal(stop).wait_for(std::chrono::seconds(1))) break;

    std::string cause = "the worker process " + ended.exit.describe();
    if (ended.frozen)
      cause = fmt::format("the worker process was stopped for {}, and has been replaced", format_duration(grace_));
    if (ended.ignored_abort)
      cause = fmt::format("the task ignored its abort signal for {}, so {}", format_duration(grace_), cause);
    log_.warning("job {}: {}", job_, cause);
    failed_starts = ended.ready ? 0 : failed_starts + 1;
    if (failed_starts == max_failed_starts)
      return leave_report("", fmt::format("{} {} times in a row while it was starting{}", cause, failed_starts,
                                          ended.exit.signal == SIGKILL ? "; it may have run out of memory" : ""));
    proto::Report loss;
    loss.mutable_worker_lost()->set_cause(cause);
    loss.mutable_worker_lost()->set_aborted(ended.ignored_abort);
    loss.mutable_worker_lost()->set_killed(!ended.ignored_abort && ended.exit.signal == SIGKILL);
    // The server must know before a new worker asks for the same task.
    report(loss, true, stop);
    AbortSignal(stop).wait_for(std::chrono::duration_cast<Duration>(began + Duration(200) - Clock::now()));
  }
  return std::nullopt;
}

std::optional<int> Supervisor::retunes_when_ready() const {
  return std::filesystem::exists(ready_file()) ? std::optional(std::stoi(read_text(ready_file()))) : std::nullopt;
}

void Supervisor::await_rebuild(const std::string& cause, bool is_news, const std::stop_token& stop) {
  if (is_news) log_.error("job {} waits: {}", job_, cause);
  proto::Report waiting;
  // The cause names a path of this machine, which the server need not know.
  waiting.set_outdated_plugin("one of its installed plugins must be built again");
  report(waiting, false, stop);
  AbortSignal(stop).wait_for(std::max(fetch_interval_, last_words));
}

Supervisor::WorkerEnd Supervisor::run_if_approved(const proto::WorkerSetup& setup, const std::stop_token& stop) {
  const JobRequest request(agent_.workspace, job_);
  if (agent_.simulated || (!needs_approval_ && !exists(request.folder()))) return run_worker(setup, stop);
  const std::string digest = terms_digest(signed_, setup.job_folder());
  const auto retunes_offered = [&] { return request.bundle().value_or(proto::Bundle()).retunes_size(); };
  for (const int before = retunes_offered();;) {
    const Decisions decided = request.decisions();
    if (const auto cause = decided.rejection(digest))
      return {.leave = leave_report("", *cause, true), .left_before_ready = true};
    if (!needs_approval_ || decided.allow(digest)) return run_worker(setup, stop);
    if (AbortSignal(stop).wait_for(Duration(250))) return {};
    // The owner decides on the job with its latest retune.
    if (const int now = retunes_offered(); now > std::max(before, setup.retunes())) return {.needs_retunes = now};
    needs_approval_ = SiteConfig::load(agent_.sites.front().config_now()).policy.manual_approval;
  }
}

Supervisor::WorkerEnd Supervisor::run_worker(const proto::WorkerSetup& setup, const std::stop_token& stop) {
  auto [ours, theirs] = Link::make_ends();
  Link link(std::move(ours));
  // Declared before the process, so that a send to a frozen worker is freed by its death before the thread is joined.
  std::jthread courier;
  WorkerHandle worker(agent_.worker_command, std::exchange(theirs, Descriptor()));
  link.send(setup.SerializeAsString());
  courier = std::jthread([&](const std::stop_token& done) {
    while (const auto message = mail_.take(done)) link.send(message->SerializeAsString());
  });
  const std::stop_callback end_run(stop, [this] {
    proto::SideMessage message;
    message.set_topic(topic::end_run);
    tell(message);
  });

  WorkerEnd ended;
  Instant kill_at = Instant::max();
  Duration time_to_end{};
  // Counted in turns of the loop, so that a machine which was suspended as a whole loses no worker.
  Duration stopped_for{};
  for (bool open = true; open && Clock::now() < kill_at;) {
    if (stop.stop_requested())
      kill_at = std::min(kill_at, Clock::now() + grace_ + last_words + (hurried_ ? Duration() : time_to_end));
    if (!link.ready(Duration(100))) {
      open = !worker.ends_within({});
      stopped_for = worker.is_stopped() ? stopped_for + Duration(100) : Duration();
      if (stopped_for > std::max(grace_, last_words)) std::tie(ended.frozen, kill_at) = std::pair(true, Clock::now());
      continue;
    }
    const auto bytes = link.receive();
    proto::Report news;
    open = bytes && news.ParseFromString(*bytes);
    if (!news.machine_fault().empty()) {
      ended.machine_fault = news.machine_fault();
      continue;
    }
    time_to_end = std::max(time_to_end, Duration(news.ms_to_end()));
    if (news.has_needs_retunes()) ended.needs_retunes = news.needs_retunes();
    if (!news.outdated_plugin().empty()) ended.outdated_plugin = news.outdated_plugin();
    if (news.ready() && !ended.ready && !ended.leave && !agent_.simulated && retunes_when_ready() != setup.retunes())
      write_file(ready_file(), std::to_string(setup.retunes()));
    ended.ready = ended.ready || news.ready();
    if (proto::SideMessage answer; news.ready()) {
      answer.set_topic(caught_up);
      tell(answer);
    }
    ended.ignored_abort = ended.ignored_abort || news.has_worker_lost();
    if (news.has_worker_lost()) kill_at = Clock::now() + last_words;
    const bool is_leaving = news.leaves_size() > 0;
    ended.left_before_ready = ended.left_before_ready || (is_leaving && !ended.ready && agent_.sites.size() == 1);
    if (is_leaving && (news.leaves(0).site().empty() || agent_.sites.size() == 1))
      ended.leave = news;
    else if (open && !news.ready() && !news.has_worker_lost() && !news.has_needs_retunes() &&
             news.outdated_plugin().empty())
      report(std::move(news), is_leaving, stop);
  }
  ended.exit = worker.end(Clock::now() < kill_at ? last_words : Duration());
  return ended;
}

void Supervisor::report(proto::Report report, bool insist, const std::stop_token& stop) {
  if (client_) reports_.send(*client_, std::move(report), insist ? std::optional(fetch_interval_) : std::nullopt, stop);
}

}  // namespace muster
