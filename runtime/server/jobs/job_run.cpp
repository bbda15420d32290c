#include "server/jobs/job_run.hpp"

#include <fmt/ranges.h>

#include <muster/text.hpp>

#include "client/client.hpp"
#include "core/job/job_names.hpp"
#include "server/jobs/plugin_roll.hpp"
#include "server/results/tensorboard.hpp"

namespace muster {
JobRun::JobRun(const ServerParts& server, proto::JobRecord record, std::shared_ptr<JobArchive> archive)
    : server_(server),
      record_(std::move(record)),
      archive_(std::move(archive)),
      log_(archive_->open_log(server.quiet)),
      broker_(record_.id(), server.roster, server.spool_folder, server.config.results, log_),
      signals_(broker_, server.roster),
      bundle_(bundle_of(record_)) {}

void JobRun::start(Ended ended) {
  StoredRounds::recall_sites(*archive_, broker_, server_.roster);
  thread_ = std::jthread([this, ended = std::move(ended)](const std::stop_token& stop) {
    auto state = proto::JobRecord::COMPLETED;
    std::string reason;

    const std::int64_t began_at = position();
    const auto pause = [&](std::string_view cause, std::string_view remedy) {
      state = proto::JobRecord::PAUSED;
      reason = fmt::format("{}. {}, or go on with `muster job clone {} --from-round last --set PATH=VALUE`", cause,
                           remedy, id());
    };
    try {
      execute_through_faults(stop);
    } catch (const CannotLoadJob& error) {
      pause(error.what(), "Mend that and resume the job");
    } catch (const SitesDeclined& declined) {
      // The sites of an earlier release took this job, so the cause may be a rule that is new.
      if (predates())
        pause(declined.what(), "The job began under an earlier Muster. Resume it once the sites allow it");
      else
        std::tie(state, reason) = std::pair(proto::JobRecord::FAILED, declined.what());
    } catch (...) {
      // So may that of any failure, if the job has made no round since it was taken up.
      if (predates() && position() == began_at)
        pause(current_error(), "The job began under an earlier Muster. Mend that and resume it");
      else
        std::tie(state, reason) = std::pair(proto::JobRecord::FAILED, current_error());
    }
    if (!stop.stop_requested()) ended(state, reason);
    finished_ = true;
  });
}

HostSetup JobRun::setup(const LoadedJob& job, const std::stop_token& stop) {
  const auto log_metric = [this](const TaskInfo& task, std::string_view name, double value, std::int64_t step) {
    log_.info("round {}, step {}: {} = {}", task.round, step, name, value);
    append_report(archive_->points_folder() / server_.kit.identity.name, point_event(name, value, step));
  };
  const auto show = [shown = server_.config.shows_components ? Log(server_.kit.identity.name) : Log()](
                        std::string_view line) { shown.write(LogLevel::info, line); };
  JobInfo info = job.spec.info(record_.id());
  info.submitter = record_.submitter();
  info.org = record_.org();
  Resources resources = server_.config.resources;
  if (auto& sandbox = resources.sandbox)
    sandbox->hidden.insert(sandbox->hidden.end(), {absolute(server_.kit.folder), absolute(server_.workspace)});
  return {.job = std::move(info),
          .seed = job.spec.seed,
          .model = job.spec.model,
          .components = job.spec.server,
          .resources = std::move(resources),
          .abort = stop,
          .log = log_,
          .hooks = {.sign = [this](std::string_view message) { return server_.kit.sign(message); },
                    .metric = log_metric,
                    .log = show,
                    .fatal_task_error = [this](const std::string& cause) { signals_.raise_task_error(cause); },
                    .fatal_system_error = [this](const std::string& cause) { signals_.raise_system_error(cause); }}};
}

void JobRun::retune(proto::Bundle bundle) {
  const std::scoped_lock lock(mutex_);
  bundle_ = std::move(bundle);
}

proto::Bundle JobRun::bundle() const {
  const std::scoped_lock lock(mutex_);
  return bundle_;
}

bool JobRun::predates() const { return record_.api_version() < static_cast<std::uint32_t>(api_version); }

int JobRun::retunes() const {
  const std::scoped_lock lock(mutex_);
  return bundle_.retunes_size();
}

void JobRun::execute_through_faults(const std::stop_token& stop) {
  std::int64_t stuck_at = -1;
  Instant since;
  for (Backoff backoff(log_, std::chrono::seconds(5));;) {
    try {
      return execute_in_place(stop);
    } catch (...) {
      if (!is_machine_fault() || !server_.config.patient || server_.store.lost()) throw;
      if (const std::int64_t now = position(); std::exchange(stuck_at, now) != now) since = Clock::now();
      if (Clock::now() - since > std::chrono::days(1)) throw;
      signals_.set_waiting("the server cannot go on just now, and keeps trying: " + current_error());
      backoff.failed(current_error(), stop);
      if (AbortSignal(stop).wait_for(std::chrono::seconds(1))) throw RoundCancelled();
    }
  }
}

void JobRun::execute_in_place(const std::stop_token& stop) {
  server_.store.require_folder();
  try {
    execute(stop);
  } catch (const std::exception&) {
    server_.store.require_folder();
    throw;
  }
}

void JobRun::execute(const std::stop_token& stop) {
  archive_->unpack(read_bundle(bundle()).files, record_.contents());
  const Spool::Use spooling(&broker_.spool());
  RealTime time(broker_, stop);
  StoredRounds rounds(*archive_, record_.parent(), log_,
                      [this](const proto::RoundRecord& attempt) { server_.counters.count(attempt); });
  const auto hold = [this]() -> std::string {
    return server_.drain_barrier.pass(id()) ? "" : "waiting for another server to take over";
  };
  for (bool done = false; !done;) {
    const OpenedBundle opened = read_bundle(bundle());
    LoadedJob job(opened, *archive_, server_.config, LoadedJob::Purpose::run);
    HostSetup hosted = setup(job, stop);
    Setting own_handlers;
    server_.config.add_handlers(hosted.components, own_handlers);
    ComponentHost components(std::move(hosted), job.catalog);
    PluginRoll plugins(job, id(), broker_, server_.roster, server_.auditor, server_.kit.identity.name);
    const auto check_names = [&] {
      return check_site_names(job.check.site_names, server_.roster.ever_seen(Role::site),
                              server_.roster.ever_seen(Role::edge));
    };
    const RoundHost host{.components = components,
                         .spec = job.spec,
                         .broker = broker_,
                         .roster = server_.roster,
                         .time = time,
                         .signals = signals_,
                         .name = server_.kit.identity.name,
                         .stop = stop,
                         .retunes = opened.retunes,
                         .hold = hold,
                         .open_blob = [this](const proto::BlobRef& blob) { return archive_->blobs().open(blob); },
                         .check_names = check_names,
                         .predates = predates(),
                         .retry_delay = server_.config.retry_delay(),
                         .is_clone = !opened.origin.job.empty(),
                         .check_plugins = std::bind_front(&PluginRoll::check, &plugins)};
    try {
      components.start();
      done = rounds.run(host, [&] { return retunes() == opened.retunes; });
    } catch (...) {
      components.end();
      throw;
    }
    components.end();
  }
}

}  // namespace muster
